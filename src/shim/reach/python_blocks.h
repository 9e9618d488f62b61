/* Makes blocks of Python's small objects, so that the scan can tell which are lost and what holds
 * the rest. */
#pragma once

#include "shim/reach/memory_map.h"

/* In the copy, before the graph is built. Adds their pools to `allocator_memory`. A pool that is in
 * doubt stays a root. */
void python_blocks_add(const mappings *map, range_set *allocator_memory);
