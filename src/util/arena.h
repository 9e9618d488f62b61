/* Many small blocks that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include "util/vector.h"

struct arena {
    VECTOR(char *) chunks;
    char *next;
    size_t left;
};

/* Zeroed, and aligned to 8 bytes. */
MUST_EXIST void *arena_allocate(struct arena *arena, size_t size);

/* The copy is followed by a zero byte. */
MUST_EXIST void *arena_copy(struct arena *arena, const void *bytes, size_t size);

void arena_free(struct arena *arena);
