/* Most viewers refuse negative values, so a difference can be cut down to one direction. */
#pragma once

#include "profile/profile.h"

enum direction { BOTH_WAYS = 0, GROWTH = 1, SHRINKAGE = -1 };

/* Leaves one sample for each call path whose sum of `type` goes that way, with positive values.
 * A value of another type that went the other way becomes 0. */
void direction_keep(struct profile *profile, size_t type, enum direction direction);

/* "growth" or "shrinkage" for a difference that was cut down, "both" for a whole one, and NULL for
 * any other profile. Files keep it, since their values alone do not tell. */
const char *direction_name_of(const struct profile *profile);

/* BOTH_WAYS for any other word, and for NULL. */
enum direction direction_named(const char *name);
