/* The full-screen form of `watch`. While it is open, what is written to stderr shows on its status
 * line, and is printed when it closes. */
#pragma once

#include "watch/watch_text.h"

enum watch_request { WATCH_NOTHING, WATCH_QUIT, WATCH_SAVE };

/* False if stdout is not a terminal that can do it. Keys come from the terminal, not stdin. */
bool watch_screen_open(void);
void watch_screen_close(void);

/* Becomes readable when there are keys. */
int watch_screen_descriptor(void);

/* Acts on the keys that are waiting, and on a resize, up to the first that is for the caller. */
enum watch_request watch_screen_take_keys(struct watch_state *state);

/* Does nothing unless the state is updated, or there has been a key or a resize. */
void watch_screen_draw(const struct watch_state *state, bool is_updated);
