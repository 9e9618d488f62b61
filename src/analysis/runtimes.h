/* What is particular to the runtimes and libraries that keep a heap of their own. To add one, add a
 * row in runtimes.c. */
#pragma once

#include "profile/profile.h"

enum { RUNTIME_MOST_PATTERNS = 4 };

struct runtime {
    const char *heap;   /* What to call its own heap. */
    const char *advice; /* How to see into that. */
    const char *modules[RUNTIME_MOST_PATTERNS], *functions[RUNTIME_MOST_PATTERNS];
    double garbage_bytes; /* What its collector may let pile up in malloc before it runs. */
};

/* The runtime that the frame is part of, or NULL. */
const struct runtime *runtime_of_frame(const struct frame *frame);

/* Whether the frame loads a module of an interpreted program, which happens only once. */
bool runtime_frame_imports(const struct frame *frame);
