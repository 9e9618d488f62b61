/* A finder lists the blocks of one heap. To add one, embed `struct heap` first in its state. */
#pragma once

#include "target/target.h"

struct heap_visitor {
    void (*block)(void *context, struct span block);
    /* Memory that is neither a block nor the allocator's own, and so may hold roots. It may be
     * unmapped. */
    void (*other)(void *context, struct span other);
    void *context;
};

struct heap {
    /* Goes through the whole address space as it is now. Blocks come in order of address. The
     * target has just been refreshed. */
    void (*walk)(struct heap *heap, const struct heap_visitor *visitor);
    /* glibc's pointers to a free chunk land in the last word of the block before it. */
    bool has_chunk_pointers;
};
