#include "shim/reach/scratch.h"

#include "shim/base/os.h"

#include <string.h>

enum { MOST_CHUNKS = 256, SMALLEST_CHUNK = 1 << 20, FIRST_CAPACITY = 64 };

static struct {
    char *start;
    size_t size;
} chunks[MOST_CHUNKS];

static size_t chunk_count, used; /* of the last chunk */
static bool has_failed;

void *scratch_get(size_t size)
{
    size += -size & (os_page_size() - 1);
    if (!chunk_count || size > chunks[chunk_count - 1].size - used) {
        /* Chunks grow, so that many small requests do not use them up. */
        size_t least = (size_t)SMALLEST_CHUNK << chunk_count / 8,
               whole = size > least ? size : least;
        char *start = chunk_count < MOST_CHUNKS ? os_map(whole) : NULL;
        if (!start) {
            has_failed = true;
            return NULL;
        }
        chunks[chunk_count].start = start;
        chunks[chunk_count].size = whole;
        __atomic_store_n(&chunk_count, chunk_count + 1, __ATOMIC_RELEASE);
        used = 0;
    }
    used += size;
    return chunks[chunk_count - 1].start + used - size;
}

bool scratch_has_failed(void)
{
    return has_failed;
}

void scratch_release(void)
{
    /* Another thread may fork at any moment, so the list never has a chunk that is gone. */
    while (chunk_count) {
        size_t last = __atomic_sub_fetch(&chunk_count, 1, __ATOMIC_SEQ_CST);
        os_unmap(chunks[last].start, chunks[last].size);
    }
    has_failed = false;
}

bool scratch_grow(void **items, size_t *capacity, size_t item_size)
{
    size_t larger = *capacity ? 4 * *capacity : FIRST_CAPACITY;
    void *fresh = scratch_get(larger * item_size);
    if (!fresh)
        return false;
    if (*capacity)
        memcpy(fresh, *items, *capacity * item_size);
    *items = fresh;
    *capacity = larger;
    return true;
}
