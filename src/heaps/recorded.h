/* The blocks that the shim has recorded, whichever allocator made them, and Python's small objects.
 */
#pragma once

#include "heaps/heap.h"
#include "target/window.h"

struct recorded_heap {
    struct heap heap;
    const struct guide *guide;
    uintptr_t guide_address;

    struct window table, pools;
    span_set allocators;
    const struct heap_visitor *visitor;
    struct span
        plain; /* the allocator's memory around the last block, in which a gap means nothing */
    uintptr_t done;
    uintptr_t *directory, *branch;
    uint64_t *pages;
};

/* `guide` is a copy of the one at `guide_address`. If that is 0, blocks that realloc is moving are
 * left out. */
void recorded_heap_start(struct recorded_heap *heap, struct target *target,
                         const struct guide *guide, uintptr_t guide_address);

/* Calls `visit` with a copy of each item in one of the shim's pools, which are `size` bytes each.
 */
void recorded_read_pool(struct window *window, const struct guide_pool *pool, size_t size,
                        void (*visit)(void *context, const void *item), void *context);
