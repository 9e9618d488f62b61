/* musl is built without unwind tables, and on x86-64 without frame pointers. Its functions that
 * allocate, such as strdup and getline, are plain enough for their prologues to tell the same. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct musl_frame {
    uint16_t size, fp_slot; /* as in a rule; the size is 0 if it cannot be told */
    bool is_outermost;
};

/* `pc` is a return address in musl. */
struct musl_frame musl_frames_find(uintptr_t pc);
