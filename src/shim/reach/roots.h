/* The memory that keeps blocks alive: all that the program has written, but for the allocator's,
 * the shim's, and the dead parts of stacks. */
#pragma once

#include "shim/reach/memory_map.h"
#include "shim/reach/pause.h"

/* One range of roots. */
struct root_area {
    uintptr_t start, end;
    enum scan_root kind;
    uint32_t module;  /* of a variable, or 0 */
    uintptr_t origin; /* a thread's variable is known by its distance from here */
    const char *name; /* of the thread or the mapping */
    bool is_shared, is_allocators;
};

/* In the order in which they should get the credit: globals, the program's own first, then threads'
 * variables, stacks and mappings. */
typedef SCRATCH_ARRAY(struct root_area) root_areas;

/* For the copy, once the graph is built. In a process that `is_forked`, the stacks of the parent's
 * threads are roots. */
enum scan_obstacle roots_find(const struct paused_process *process, const mappings *map,
                              const range_set *allocator_memory, bool is_forked, root_areas *out);
