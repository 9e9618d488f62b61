/* Writes a measured region as a snapshot, of a run of its own that began with the region. */
#pragma once

#include "shim/heap/measured.h"

/* The region has ended. Replaces `path`, and returns 0 or an errno value. Call it with no lock. */
int region_file_write(const struct measured *region, const char *path);
