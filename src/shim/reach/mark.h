/* Marks the blocks that the roots reach, breadth first, so that each has a short way to its root.
 */
#pragma once

#include "shim/reach/graph.h"
#include "shim/reach/roots.h"

/* A word that holds blocks. */
struct root {
    const struct root_area *area;
    uintptr_t address;
    uint32_t first_block;
    uint32_t first_sample; /* for the summary's list */
};

/* The root with id n is at index n - 1. They are in the areas' order, and by address within one. */
typedef SCRATCH_ARRAY(struct root) root_list;

/* Leaves every block's `root` set. Lost blocks form trees, whose tops have no parent. `progress`
 * moves all the while. */
void mark_all(const root_areas *areas, root_list *roots, volatile uint32_t *progress);
