/* A snapshot has no checksum, but its numbers bound one another, which shows most damage. */
#pragma once

#include "profile/profile.h"

/* Fails if a part is larger than its whole. `header` has the heap's four totals, or zeros. */
struct error *snapshot_check(const struct profile *profile, const int64_t header[HEAP_PEAK_SPACE]);
