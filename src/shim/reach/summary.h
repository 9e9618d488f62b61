/* Runs a scan in the copy, and sums what it finds by site. */
#pragma once

#include "shim/reach/pause.h"

struct summary_plan {
    const struct paused_process *process;
    const struct scan_result *previous; /* or NULL */
    bool is_forked;
    /* Blocks born before this may be held by a thread that a fork has left behind. */
    uint64_t judged_from;
    volatile uint32_t *progress;
};

/* `result` is zeroed but for its cause, and has room for every site and SCAN_MOST_MODULES. Its
 * number and times are left to the caller. */
enum scan_obstacle summary_scan(const struct summary_plan *plan, struct scan_result *result);
