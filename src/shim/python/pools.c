#include "shim/python/pools.h"

#include "shim/python/domains.h"

enum { GRANULE = 16, SIZE_CLASSES = 32, OLD_POOL = 4 << 10, POOL = 16 << 10 };

/* The same from 3.9 to 3.15. The checks below would fail for any other. */
struct pool_header {
    uint32_t used, padding;
    uintptr_t first_free, next_pool, previous_pool;
    uint32_t arena, size_class;
    uint32_t untouched, last; /* offsets: of the first block never handed out, and the highest */
};

/* Finalization drops the roots of objects that it does not free, so afterwards they prove nothing.
 */
size_t pools_size(void)
{
    if (!interpreter_is_loaded() || !domains_are_wrapped() || !interpreter.main_state() ||
        interpreter.layout->is_free_threaded)
        return 0;
    return interpreter.layout->minor < 10 ? OLD_POOL : POOL;
}

bool pools_visit(uintptr_t start, void (*visit)(uintptr_t block, size_t size))
{
    const struct pool_header *pool = (const struct pool_header *)start;
    const uintptr_t first = start + sizeof *pool, end = start + pool->untouched;
    const size_t size = ((size_t)pool->size_class + 1) * GRANULE;
    if (pool->size_class >= SIZE_CLASSES || pool->last + size != pools_size() || end <= first ||
        pool->untouched > pools_size() || (end - first) % size)
        return false;

    uint64_t is_free[POOL / GRANULE / 64] = {0};
    size_t count = (end - first) / size, in_use = count;
    for (uintptr_t block = pool->first_free; block; block = *(const uintptr_t *)block, in_use--) {
        size_t index = (block - first) / size;
        if (index >= count || (block - first) % size || is_free[index / 64] >> index % 64 & 1)
            return false;
        is_free[index / 64] |= 1UL << index % 64;
    }
    if (in_use != pool->used)
        return false;
    for (size_t index = 0; index < count; index++)
        if (!(is_free[index / 64] >> index % 64 & 1))
            visit(first + index * size, size);
    return true;
}
