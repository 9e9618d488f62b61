/* Prints frames and call paths as text. */
#pragma once

#include "profile/profile.h"
#include "util/terminal.h"

struct call_path {
    const struct frame *frames; /* Leaf first. */
    size_t count, blamed;
    enum sample_kind kind;
    enum sample_cut cut;
    const char *source; /* The text of the blamed line, or NULL. */
};

/* Ends a row that has filled `used` columns with the blamed frame, and prints the rest of the path
 * under it at `indent`, with up to `callers` callers. 0 prints every frame, and names in full. */
void call_path_print(const struct terminal *terminal, const struct call_path *path, size_t used,
                     size_t indent, size_t callers);
