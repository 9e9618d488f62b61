/* Shortens a snapshot that is only a point on a series' curves. Most rows of a large program hold
 * nothing and allocated little, and its last snapshot lists those anyway. */
#pragma once

#include "process/source.h"

/* Sums such rows into one without a stack, and drops the Python frames that only they named.
 * Totals, live bytes, the peak and all that a scan found stay as they are. Returns false for a
 * small snapshot, which it leaves alone. */
bool abridge_snapshot(struct source_snapshot *snapshot);
