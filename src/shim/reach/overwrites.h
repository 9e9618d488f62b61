/* Sees pointers being overwritten, with no watchpoint. One new block at a time is followed: its
 * words are copied at ever longer gaps of allocations, and when it is freed. If a word has gone
 * from one block to another and the first is still there, that is stamped with the second's call
 * site, which is where the new value came from.
 *
 * It also sees which fields dangle: a word that had a block's address before that was allocated
 * does not own it. A block that outlives the following may be parked, and compared at its free. */
#pragma once

#include "shim/base/thread.h"

/* The block that is being followed, or NULL. */
extern const void *overwrites_followed __attribute__((visibility("hidden")));

/* Call it with each new block, and overwrites_look if it says so. */
static inline bool overwrites_is_due(void)
{
    return --thread_self.blocks_until_look < 0;
}

void overwrites_look(const void *new_block);

static inline bool overwrites_follows(const void *block)
{
    return block == __atomic_load_n(&overwrites_followed, __ATOMIC_RELAXED);
}

/* Call the first before that block is resized, and the second before it is freed. */
void overwrites_end(void);
void overwrites_end_at_free(void);

/* Call it before an examined block, of that call site, is freed. */
void overwrites_unpark(const void *block, size_t size, unsigned site);

void overwrites_reset_after_fork(void);
