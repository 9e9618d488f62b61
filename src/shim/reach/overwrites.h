/* Sees pointers being overwritten, with no watchpoint. One new block at a time is followed: its
 * words are copied after 1, 2, 4... further allocations, and when it is freed. If a word has gone
 * from one block to another and the first is still there, that is stamped with the second's call
 * site, which is where the new value came from. */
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

/* Call it before that block is freed or resized. */
void overwrites_end(void);

void overwrites_reset_after_fork(void);
