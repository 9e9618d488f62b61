#include "util/arena.h"

enum { FIRST_CHUNK = 4096, DOUBLINGS = 8 };

void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (!arena->next || size > arena->left) {
        size_t chunk = (size_t)FIRST_CHUNK
                       << (arena->chunks.count < DOUBLINGS ? arena->chunks.count : DOUBLINGS);
        arena->left = size > chunk ? size : chunk;
        arena->next = memory_zeroed(arena->left, 1);
        vector_push(&arena->chunks, arena->next);
    }
    void *block = arena->next;
    arena->next += size;
    arena->left -= size;
    return block;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_allocate(arena, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

void arena_free(struct arena *arena)
{
    for (size_t i = 0; i < arena->chunks.count; i++)
        free(arena->chunks.items[i]);
    free(arena->chunks.items);
    *arena = (struct arena){0};
}
