/* Scans a profiled process now, with types and paths. One that was attached to has no record of its
 * older blocks, so all its blocks come from the allocator's own structures. */
#pragma once

#include "process/source.h"

/* The result is in the next snapshot. Of an attached process, it leaves out the samples that were
 * born after `until`, unless that is 0. */
struct error *named_scan_now(const struct source *source, bool shows_contents, uint64_t until);
