/* Finds where references to a block were taken and not released, for HEAP_PROFILE_REFERENCES.
 *
 * A few new blocks at a time have a watchpoint on a word that may be their count: one that held a
 * small number in an earlier block of the call site. A word that moves by anything but one is no
 * count. Changes that add up to nothing within one call cancel, and the block is stamped with the
 * places of the rises that are left. */
#pragma once

#include "shim/base/run.h"

#include <stddef.h>

static inline bool references_are_watched(void)
{
    return run.options[OPTION_REFERENCES] != 0;
}

/* Call it with each new block, once it is recorded and cleared. */
void references_add(const void *block, size_t size);

/* Call it before a stamped block is freed. */
void references_remove(const void *block);
