/* Judges a set of sites as one by its growth, as if the program were a service and had not been
 * scanned. */
#pragma once

#include "analysis/leak/finding.h"
#include "analysis/leak/timeline.h"

/* Of what a line holds: if it has given back this much before, it may do so again. */
#define VERDICT_WAVE_SHARE 0.25

/* The finding gets a copy of the sites. */
struct finding verdict_of(const struct timeline *timeline, const uint32_t *sites, size_t count);
