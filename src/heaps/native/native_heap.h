/* The blocks of a process that nobody profiled, from its allocators' own structures.
 *
 * Each allocator has a finder, which needs no symbols. It looks for its structures, lists the
 * regions that they describe and the blocks in them that are free, and checks what it found against
 * the allocator's totals. To add one, write a `native_finder` and add a row to native.c. */
#pragma once

#include "heaps/heap.h"
#include "target/glibc_threads.h"
#include "target/peek.h"

enum region_kind {
    REGION_SLAB,     /* blocks of one size, or a single one */
    REGION_CHUNKS,   /* glibc's, each behind its header */
    REGION_FREE,     /* kept for later */
    REGION_METADATA, /* it points to blocks without holding them */
};

struct region {
    struct span span;
    enum region_kind kind;
    struct span blocks; /* the part that has been handed out */
    size_t block_size;
};

/* Set the members from `target` to `thread_local_size`, and call native_start. */
struct native_heap {
    struct heap heap;
    struct target *target;
    const target_modules *modules;
    size_t python_pool_size;  /* 0 without CPython */
    size_t thread_local_size; /* at most, below each thread's descriptor */

    /* Of the last walk. */
    const char *allocators[4]; /* that have blocks, as people call them; the rest are NULL */
    const char *fault;         /* why blocks may be missing or wrong, or NULL */
    uint64_t free_bytes, returnable_bytes;
    SCRATCH_ARRAY(struct region) regions;

    /* For the finders. */
    struct peek peek;
    struct window window;
    glibc_threads threads;
    SCRATCH_ARRAY(uintptr_t) freed, unlisted; /* blocks that are cached; and the allocator's own */
    uintptr_t anchors[4][3], *anchor;         /* where each found its structures, to look again */
    uint32_t walks, doubts;
    const char *doubt;
    const struct heap_visitor *visitor;
    size_t next_freed, next_unlisted;
};

/* It adds nothing if its allocator is not there. */
typedef void native_finder(struct native_heap *heap);
