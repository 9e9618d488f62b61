/* Tells which blocks of a target's heap are lost, and what holds the rest, without stopping it.
 *
 * The heap is read once and marked from the roots. The process may have moved pointers meanwhile,
 * so what stays unmarked is only a candidate. Further passes read the roots and every other block,
 * and clear a candidate, with all below it, once it is pointed to, freed or changed.
 *
 * The steps, in order:
 *
 *     scan_read        lists the blocks, and the pointers between them
 *     mark_from_roots  (mark.h)
 *     sweep_confirm    (sweep.h)
 *     losses_judge     (losses.h)
 *
 * After each, go on only if scan_is_sound. All memory is the target's scratch. */
#pragma once

#include "heaps/heap.h"
#include "scan/graph.h"
#include "scan/roots.h"

/* A word that holds blocks. */
struct root {
    uint32_t area; /* an index in `named_areas` */
    uint32_t word; /* its place in that area; 0 outside variables, where nobody asks */
};

/* Set the first three members, and zero the rest. */
struct scan {
    struct target *target;
    struct heap *heap;
    struct python_layout python;

    struct window window;
    struct roots roots;
    struct block_index blocks;
    struct graph graph;
    span_set outside_heap; /* at the first reading */

    uint64_t *is_marked;
    uint32_t marked_count;
    /* By id. Of a marked block: the block or the root that led to it (see mark.h), or 0 if that is
     * not known. Of a candidate: its checksum. Of a lost block: a lost one that points to it. */
    uint32_t *parents;
    SCRATCH_ARRAY(struct root) holding_roots;
    root_areas named_areas;
    struct id_queue frontier, following, postponed;
    uint64_t *is_postponed;

    uint64_t *is_doubted; /* a pointer to the next block may mean this one's end */
    uint64_t *is_probable;
    /* For the owner to set, if only these blocks' fate matters. Once they are all marked, the
     * passes end, and the others count as held. */
    const uint64_t *is_of_interest;
    bool must_hurry; /* for the owner to set. The passes then end early. */
    bool is_confirmed;
    uint32_t passes;
};

/* `hints` may be NULL. */
void scan_read(struct scan *scan, const struct root_hints *hints);

static inline bool scan_is_sound(const struct scan *scan)
{
    return !scan->target->is_gone && !scan->target->scratch->has_failed;
}

static inline bool scan_is_marked(const struct scan *scan, uint32_t id)
{
    return bits_has(scan->is_marked, id);
}

/* Lets the target's owner pause a long loop that reads nothing. */
static inline void scan_yield(const struct scan *scan, uint32_t step)
{
    if (step % (1 << 14) == 0 && scan->target->yield)
        scan->target->yield(scan->target->owner);
}
