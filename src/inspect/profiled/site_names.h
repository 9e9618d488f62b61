/* Gives the sites of a profiled process the types and the paths that an inspection would. */
#pragma once

#include "scan/profiled/profiled_scan.h"

/* Fills in the names of a finished scan's result. It keeps those of the scan before, and walks the
 * heap only if `may_walk` and a site of some weight is new or has changed. Debug information of
 * over `most_debug_bytes` in one file is not read. */
void site_names_find(struct profiled_scan *job, bool may_walk, uint64_t most_debug_bytes);
