/* What `watch` shows, as one line of JSON. docs/json.md lists the keys. */
#pragma once

#include "watch/watch_text.h"

/* Each list has at most `rows` items. */
void watch_json_print(const struct watch_state *state, size_t rows, FILE *stream);
