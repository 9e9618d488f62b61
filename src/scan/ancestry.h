/* Climbs from a block towards its root, or towards the top of its lost tree. A chain can be
 * millions of blocks long, so a cache of earlier climbs keeps each one short. */
#pragma once

#include "scan/scan.h"

struct ascent {
    uint32_t top; /* the last block reached */
    uint32_t steps;
};

/* Set the first three members, and zero the rest. */
struct ancestry {
    const struct scan *scan;
    /* Whether to go on from `child` to its parent, which is a block. NULL is always. */
    bool (*goes_on)(const void *context, uint32_t child, uint32_t parent);
    const void *context;

    struct ancestry_entry {
        uint32_t id;
        struct ascent ascent;
    } * cache;
};

struct ascent ancestry_climb(struct ancestry *ancestry, uint32_t id);

/* The block above it, or 0. */
static inline uint32_t ancestry_parent(const struct scan *scan, uint32_t id)
{
    return scan->parents[id] <= scan->blocks.count ? scan->parents[id] : 0;
}
