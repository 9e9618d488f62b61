/* Marks the blocks that the roots reach, breadth first, so that each has a short way to its root.
 */
#pragma once

#include "scan/scan.h"

/* The order in which roots get the credit. */
enum mark_rank {
    MARK_PROGRAMS_GLOBALS,
    MARK_OTHER_GLOBALS,
    MARK_PROGRAMS_THREAD_LOCALS,
    MARK_STACKS,
    MARK_OTHER_THREAD_LOCALS,
    MARK_MAPPINGS,
    MARK_RANKS
};

enum mark_rank mark_rank_of(const struct scan *scan, const struct root_area *area);

void mark_from_roots(struct scan *scan);

/* The parent that stands for the word at `address` in an area. */
uint32_t mark_root(struct scan *scan, struct root_area *area, uintptr_t address);

/* Marks a block that is not yet marked. What it points to follows at the next mark_drain. */
static inline void mark_hold(struct scan *scan, uint32_t id, uint32_t parent)
{
    bits_add(scan->is_marked, id);
    scan->marked_count++;
    scan->parents[id] = parent;
    id_queue_add(&scan->following, id);
}

enum { MARK_SMALLEST_ARENA = 1024 };

/* A variable that points to one object in an arena is not what holds the arena, even if that
 * object is among the first. If nothing else points to the arena, its holder is not known. */
static inline bool mark_is_near_start(struct span block, uintptr_t address)
{
    enum { ARENAS_HEADER = 16 };
    return address - block.start <=
           (span_size(block) < MARK_SMALLEST_ARENA ? GRAPH_LARGEST_HEADER : ARENAS_HEADER);
}

/* Whether a word of this area is only glibc's pointer to the free chunk behind the block. */
bool mark_is_chunk_pointer(const struct scan *scan, const struct root_area *area, struct span block,
                           uintptr_t address);

/* `visit`, unless NULL, gets each block that has been marked, and may hold more. */
void mark_drain(struct scan *scan, void (*visit)(void *context, uint32_t id), void *context);
