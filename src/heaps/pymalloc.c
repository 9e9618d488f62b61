#include "heaps/pymalloc.h"

#include <string.h>

enum { GRANULE = 16, SIZE_CLASSES = 32, LARGEST_POOL = 16 << 10 };

/* The same from 3.9 to 3.15. The checks below would fail for any other. */
struct pool_header {
    uint32_t used, padding;
    uintptr_t first_free, next_pool, previous_pool;
    uint32_t arena, size_class;
    uint32_t untouched, last; /* offsets: of the first block never handed out, and the highest */
};

struct pool {
    uintptr_t first;
    size_t size, count;
    uint64_t is_free[LARGEST_POOL / GRANULE / 64];
};

static bool read_pool(struct window *window, struct span span, struct pool *pool)
{
    struct pool_header header;
    window_copy(window, span.start, &header, sizeof header);
    const size_t size = ((size_t)header.size_class + 1) * GRANULE;
    if (header.size_class >= SIZE_CLASSES || header.last + size != span_size(span) ||
        header.untouched <= sizeof header || header.untouched > span_size(span) ||
        (header.untouched - sizeof header) % size)
        return false;

    uintptr_t words[LARGEST_POOL / sizeof(uintptr_t)];
    if (header.first_free)
        window_copy(window, span.start, words, header.untouched);
    *pool = (struct pool){
        span.start + sizeof header, size, (header.untouched - sizeof header) / size, {0}};
    size_t in_use = pool->count;
    for (uintptr_t block = header.first_free; block;
         block = words[(block - span.start) / 8], in_use--) {
        size_t index = (block - pool->first) / size;
        if (index >= pool->count || (block - pool->first) % size ||
            pool->is_free[index / 64] >> index % 64 & 1)
            return false;
        pool->is_free[index / 64] |= 1UL << index % 64;
    }
    return in_use == header.used;
}

/* Returns where the last pool ends, or else `done`. */
static uintptr_t walk_pools(struct window *window, size_t pool_size, struct span span,
                            uintptr_t done, const struct heap_visitor *visitor)
{
    struct window_piece piece;
    struct pool pool;
    for (struct span rest = span; window_next(window, &rest, &piece);) {
        struct span place = {piece.address + (-piece.address & (pool_size - 1)), 0};
        rest.start = place.end = place.start + pool_size;
        if (place.end > span.end || !read_pool(window, place, &pool))
            continue;
        if (done < place.start)
            visitor->other(visitor->context, (struct span){done, place.start});
        for (size_t i = 0; i < pool.count; i++)
            if (!(pool.is_free[i / 64] >> i % 64 & 1))
                visitor->block(visitor->context, (struct span){pool.first + i * pool.size,
                                                               pool.first + (i + 1) * pool.size});
        done = place.end;
    }
    return done;
}

void pymalloc_walk(struct window *window, size_t pool_size, struct span span,
                   const struct heap_visitor *visitor)
{
    const struct target *target = window->target;
    uintptr_t done = span.start;
    bool is_known_size = pool_size && pool_size <= LARGEST_POOL && !(pool_size & (pool_size - 1));
    FOR_EACH_OVERLAP (i, &target->mappings, span) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        if (is_known_size && !mapping->inode && mapping->is_writable && !mapping->is_shared)
            done = walk_pools(window, pool_size, span_overlap(span, mapping->span), done, visitor);
    }
    if (done < span.end)
        visitor->other(visitor->context, (struct span){done, span.end});
}
