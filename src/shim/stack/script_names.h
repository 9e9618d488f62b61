/* The script frames that stacks have run through, each a function, a file and a line. They are
 * copied and known by content, since an interpreter reuses the addresses of code objects.
 *
 * Adding spins briefly and then gives up, so a signal handler may call these. Entries never
 * change. */
#pragma once

#include "common/record.h"

#include <stddef.h>

/* The characters of a name, of 1, 2 or 4 bytes each. */
struct script_names_text {
    const void *characters;
    size_t length, width;
};

/* Returns the frame's id, or 0 if it is new and cannot be added. */
uint32_t script_names_add_frame(const struct script_names_text *function,
                                const struct script_names_text *file, uint32_t line);

/* Ids count from 1. A frame's texts are counted before it is. */
uint32_t script_names_frame_count(void);
const struct record_script_frame *script_names_frame(uint32_t id);
uint32_t script_names_text_count(void);
const char *script_names_text(uint32_t id); /* UTF-8, but for the bytes of a path that is not */
