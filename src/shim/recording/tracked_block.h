/* What a wrapper of the allocator does with each block while scans are on. Both functions read the
 * stack from the frame that they are inlined into, so the wrapper must call them itself. */
#pragma once

#include "shim/reach/call_tree.h"
#include "shim/reach/leads.h"
#include "shim/reach/overwrites.h"
#include "shim/reach/tracking.h"

void tracked_block_add_from(struct call_origin origin, struct sizer *sizer, void *block,
                            size_t size, size_t kept);
void tracked_block_examine(struct call_origin origin, struct sizer *sizer, void *block,
                           unsigned tag);

/* As tracking_add. */
static inline __attribute__((always_inline)) void *
tracked_block_add(struct sizer *sizer, void *block, size_t size, size_t kept)
{
    if (block)
        tracked_block_add_from(CALL_ORIGIN, sizer, block, size, kept);
    __asm__ volatile(""); /* a tail call would give up the frame */
    return block;
}

/* Call it before the block goes back to the allocator. */
static inline __attribute__((always_inline)) void tracked_block_free(struct sizer *sizer,
                                                                     void *block)
{
    const unsigned tag = tracking_remove(block);
    if (tag && UNLIKELY(leads_is_due(tag) || overwrites_follows(block)))
        tracked_block_examine(CALL_ORIGIN, sizer, block, tag);
}
