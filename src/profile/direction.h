/* Most viewers refuse negative values, so a difference can be cut down to one direction. */
#pragma once

#include "profile/profile.h"

enum direction { BOTH_WAYS = 0, GROWTH = 1, SHRINKAGE = -1 };

/* Leaves one sample for each call path whose sum of `type` goes that way, with positive values.
 * A value of another type that went the other way becomes 0. */
void direction_keep(struct profile *profile, size_t type, enum direction direction);
