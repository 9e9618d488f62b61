/* What the walk and the namers of blocks share. */
#pragma once

#include "inspect/path_tree.h"
#include "inspect/program.h"
#include "scan/scan.h"
#include "target/peek.h"

struct heap_view {
    struct program *program;
    struct scan *scan;
    struct peek *peek;
    struct span bounds; /* Of all blocks. */
    struct path_tree paths;
    uint32_t *nodes; /* By block; 0 until the walk has come to it. */
};

/* For a scan that has been read. */
void heap_view_start(struct heap_view *view, struct program *program, struct scan *scan,
                     struct peek *peek);
void heap_view_free(struct heap_view *view);

/* The block that a word points to or into, or 0. */
static inline uint32_t heap_view_find(const struct heap_view *view, uintptr_t word,
                                      struct span *block)
{
    const uintptr_t address = graph_untag(word);
    return span_holds(view->bounds, address) ? block_index_find(&view->scan->blocks, address, block)
                                             : 0;
}

/* The least that can have been asked for to get a block of this size. glibc rounds up to 16 bytes
 * and may add 16 that were left over; the others' classes are up to a quarter apart. */
static inline uint64_t heap_view_least_request(const struct heap_view *view, uint64_t size)
{
    const bool is_chunk = size % 16 == 8 && view->scan->heap->has_chunk_pointers;
    const uint64_t slack = is_chunk ? 31 : size / 5 > 15 ? size / 5 : 15;
    return size > slack ? size - slack : 1;
}

static inline bool heap_view_fits(const struct heap_view *view, uint64_t request, uint64_t size)
{
    return request <= size && request >= heap_view_least_request(view, size);
}
