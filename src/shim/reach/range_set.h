/* Sets of addresses, in scratch memory. */
#pragma once

#include "shim/reach/scratch.h"

struct span {
    uintptr_t start, end;
};

typedef SCRATCH_ARRAY(struct span) range_set;

void range_set_add(range_set *set, uintptr_t start, uintptr_t end);

/* Sorts the ranges, and joins those that touch. */
void range_set_normalize(range_set *set);

/* The rest need a normalized set. */

bool range_set_cover(const range_set *set, uintptr_t start, uintptr_t end);

/* Adds to `out` the parts of the range that are not in `set`. */
void range_set_add_outside(range_set *out, uintptr_t start, uintptr_t end, const range_set *set);
