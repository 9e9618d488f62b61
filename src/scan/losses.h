/* Sorts the blocks that stayed unmarked into trees, and tells which trees are only probably lost.
 */
#pragma once

#include "scan/scan.h"

/* Blocks of about one size. Where a block's site is not known, its class stands in for that. */
unsigned losses_size_class(uint64_t size);

/* What the caller knows of a block's site. */
struct loss_sites {
    /* A number below `count`, or 0 for unknown. It sets `*is_only` if no unknown block is likely to
     * have the same site. */
    uint32_t (*site_of)(void *context, uint32_t id, bool *is_only);
    uint32_t count;
    void *context;
};

/* Afterwards the top of each tree has the parent 0. A tree is surely lost if its site has lost more
 * trees than unseen registers could hold, and is otherwise in `is_probable`. `sites` may be NULL.
 */
void losses_judge(struct scan *scan, const struct loss_sites *sites);

/* After that, moves a tree into `is_probable`. */
void losses_doubt(struct scan *scan, uint32_t top);

static inline bool losses_is_lost(const struct scan *scan, uint32_t id)
{
    return !scan_is_marked(scan, id) && !bits_has(scan->is_probable, id);
}
