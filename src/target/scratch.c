#include "target/scratch.h"

#include <string.h>

/* Small requests share a chunk. A larger one has its own, which can be given back by itself. */
enum { SHARED_CHUNK = 1 << 20, LARGEST_SHARED = 256 << 10, ALIGNMENT = 16, FIRST_ITEMS = 16 };

struct scratch_chunk {
    struct scratch_chunk *older;
    size_t size;
};

static char *add_chunk(struct scratch *scratch, size_t size)
{
    size += sizeof(struct scratch_chunk);
    struct scratch_chunk *chunk = scratch->has_failed ? NULL : scratch->map(size);
    if (!chunk) {
        scratch->has_failed = true;
        return NULL;
    }
    *chunk = (struct scratch_chunk){scratch->chunks, size};
    /* A child that is forked just now must find a whole list. */
    __atomic_store_n(&scratch->chunks, chunk, __ATOMIC_RELEASE);
    return (char *)(chunk + 1);
}

void *scratch_get(struct scratch *scratch, size_t size)
{
    if (size > LARGEST_SHARED)
        return add_chunk(scratch, size);
    size += -size % ALIGNMENT;
    if (!scratch->next || size > (size_t)(scratch->end - scratch->next)) {
        if (!(scratch->next = add_chunk(scratch, SHARED_CHUNK)))
            return NULL;
        scratch->end = scratch->next + SHARED_CHUNK;
    }
    scratch->next += size;
    return scratch->next - size;
}

static void remove_chunk(struct scratch *scratch, struct scratch_chunk *chunk)
{
    struct scratch_chunk **link = &scratch->chunks;
    while (*link != chunk)
        link = &(*link)->older;
    __atomic_store_n(link, chunk->older, __ATOMIC_RELEASE);
    scratch->unmap(chunk, chunk->size);
}

void scratch_release(struct scratch *scratch)
{
    while (scratch->chunks)
        remove_chunk(scratch, scratch->chunks);
    *scratch = (struct scratch){scratch->map, scratch->unmap, .chunks = NULL};
}

bool scratch_grow(struct scratch *scratch, void **items, size_t *capacity, size_t needed,
                  size_t item_size)
{
    size_t larger = needed > 2 * *capacity ? needed + FIRST_ITEMS : 2 * *capacity;
    void *moved = scratch_get(scratch, larger * item_size);
    if (!moved)
        return false;
    if (*items)
        memcpy(moved, *items, *capacity * item_size);
    if (*items && *capacity * item_size > LARGEST_SHARED)
        remove_chunk(scratch, (struct scratch_chunk *)*items - 1);
    *items = moved;
    *capacity = larger;
    return true;
}
