/* The blocks of the copy, in order of address, and the way from a pointer to its block. */
#pragma once

#include "shim/heap/blocks.h"
#include "shim/reach/memory_map.h"
#include "shim/reach/starts.h"

#define GRAPH_LOST UINT32_MAX

/* Ids count from 1. */
struct block {
    uintptr_t start;
    uint64_t words : 40;
    uint64_t run : 24; /* how many like it lead to it, itself included */
    uint32_t root;     /* 0 until it is marked; then its root's id, or GRAPH_LOST */
    uint32_t parent;   /* if held, the last block before its run; if lost, one that points to it */
    uint32_t sample;   /* its id in heap/blocks.h, or 0 */
    uint32_t next;     /* for a list that the present step keeps */
};

enum { GRAPH_GRANULE_SHIFT = 8 };

struct graph_leaf {
    uint32_t *last_before; /* for each granule, the last block that starts below it */
    uint32_t covering;     /* with no such table: the block that reaches into the leaf, or 0 */
};

extern struct graph {
    struct block *blocks; /* with one past the last that starts at the highest address */
    uint32_t count;
    struct graph_leaf *leaves[STARTS_LEVEL_SIZE];
} graph __attribute__((visibility("hidden")));

/* Also makes the blocks readable. */
enum scan_obstacle graph_build(const mappings *map);

static inline uintptr_t graph_end(const struct block *block)
{
    return block->start + 8 * (uint64_t)block->words;
}

/* The site that allocated the block, or 0 if it was not sampled. */
static inline uint32_t graph_site(const struct block *block)
{
    return block->sample ? blocks_sample_at(block->sample)->site : 0;
}

/* The top 16 bits of a pointer may be a tag. */
static inline uintptr_t graph_untag(uintptr_t word)
{
    return word & ((1UL << STARTS_ADDRESS_BITS) - 1);
}

/* The block that `address` points to or into, or 0. */
static inline uint32_t graph_find(uintptr_t address)
{
    const struct graph_leaf *leaves = graph.leaves[starts_top_index(address)];
    if (!leaves)
        return 0;
    const struct graph_leaf *leaf = &leaves[starts_leaf_index(address)];
    uint32_t id = leaf->covering;
    if (leaf->last_before) {
        id = leaf->last_before[(address & ((1 << STARTS_LEAF_SHIFT) - 1)) >> GRAPH_GRANULE_SHIFT];
        while (graph.blocks[id + 1].start <= address)
            id++;
    }
    return address < graph_end(&graph.blocks[id]) ? id : 0;
}

/* The first block that ends above `address`, or the one past the last. */
uint32_t graph_first_above(uintptr_t address);

/* Visits the parts of the block that may hold something. */
void graph_for_contents(const struct block *block, void (*visit)(uintptr_t start, uintptr_t end));
