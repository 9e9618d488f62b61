/* The last scan keeps a process alive that would have been gone by then. These keep that time from
 * changing how it ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the shim's constructor, before it registers its own exit handler. */
void exit_wait_construct(void);

/* The first thread to exit gets true. Any other waits for that one to end the process, so that its
 * status stands, and gets false if that does not happen. */
bool exit_wait_claim_exit(void);

/* Call these with signals blocked. `is_exiting` discards the signals that came in between, such as
 * a watchdog's. */
void exit_wait_begin(void);
void exit_wait_end(bool is_exiting);

/* Whether the time is up, or someone has asked the process to end, as by Ctrl-C. */
bool exit_wait_must_end(void);

void exit_wait_forget(void);
