/* Which blocks point to which. The heap is read once, in order of address, since following pointers
 * in another process would cost a system call for each. An edge takes about three bytes. */
#pragma once

#include "scan/block_index.h"
#include "scan/id_set.h"
#include "target/window.h"

/* Pointers may carry a tag in the bits that no address uses. */
#ifdef __x86_64__
enum { GRAPH_ADDRESS_BITS = 47 };
#else
enum { GRAPH_ADDRESS_BITS = 48 };
#endif

static inline uintptr_t graph_untag(uintptr_t word)
{
    return word & ((1UL << GRAPH_ADDRESS_BITS) - 1);
}

/* Text and numbers can look like pointers into a large block, but seldom to its first bytes. */
enum { GRAPH_LARGEST_HEADER = 64, GRAPH_GROUP = 16 };

struct graph {
    /* For each block that has edges, a number for each in 7-bit digits, and then a zero byte. */
    SCRATCH_ARRAY(uint8_t) bytes;
    uint64_t *has_edges;
    uint64_t *group_starts; /* in `bytes`, for each GRAPH_GROUP ids */
};

void graph_read(struct graph *graph, const struct block_index *blocks, struct window *window);

struct graph_edges {
    const uint8_t *next;
    uint32_t id; /* that the present edge leads to */
    bool is_far; /* it points past the block's header */
};

struct graph_edges graph_edges_of(const struct graph *graph, uint32_t id);

static inline bool graph_next_edge(struct graph_edges *edges)
{
    if (!*edges->next)
        return false;
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
        byte = *edges->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    number--;
    edges->is_far = number & 1;
    edges->id += (uint32_t)(number & 2 ? -(number >> 2) : number >> 2);
    return true;
}
