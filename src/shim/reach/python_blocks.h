/* Makes blocks of Python's small objects, so that the scan can tell which are lost and what holds
 * the rest. */
#pragma once

#include "shim/python/interpreter.h"
#include "shim/reach/memory_map.h"

/* In the copy, before the graph is built. Adds their pools to `allocator_memory`. A pool that is in
 * doubt stays a root. */
void python_blocks_add(const mappings *map, range_set *allocator_memory);

/* Whether a word may be the type in the header of a Python integer. */
static inline bool python_blocks_is_integer_type(uintptr_t word)
{
    return word == interpreter.integer_type && word;
}

/* ctypes and cffi hand addresses to Python as integers. Returns the value of the one whose type
 * lies at `type`, or 0 if it is no address or does not fit before `end`. */
uintptr_t python_blocks_integer(uintptr_t type, uintptr_t end);
