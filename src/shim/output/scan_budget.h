/* What scans may cost: how often they run, and whether the process can afford one now. Times are
 * nanoseconds since the run began. */
#pragma once

#include "common/scan_record.h"

/* For a new run, which `is_forked` if this process is a forked child. `forked_at` is then the time
 * of the fork, and otherwise 0. Needs the table lock. */
void scan_budget_reset(bool is_forked, uint64_t forked_at);

/* When the next scan is due, after one that took `cost` of processor time; UINT64_MAX for never. */
uint64_t scan_budget_next_due(uint64_t cost, bool has_restarted_timeout);

/* Why no scan should start now, or SCAN_NO_OBSTACLE. Needs the dump lock. */
enum scan_obstacle scan_budget_check(enum scan_cause cause);
