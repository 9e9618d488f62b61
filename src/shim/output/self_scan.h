/* A scan that the process makes of itself, when no tool does. It has a stack of its own, and goes
 * on a slice at a time in whichever thread allocates, so that no thread is held for long and none
 * is added. Needs the dump lock, with signals blocked. */
#pragma once

#include "common/scan/guide.h"
#include "common/scan_record.h"

/* `previous` may be NULL, and must last until the scan ends. */
void self_scan_begin(enum scan_cause cause, bool follows_signal,
                     const struct scan_result *previous);

/* SCAN_CAUSES if none is under way. */
enum scan_cause self_scan_cause(void);

struct self_scan_outcome {
    const struct scan_result *result; /* valid until self_scan_end; NULL after a failure */
    struct scan_skip skip;
};

/* Works for about `duration` nanoseconds. The guide's waiter is the
 * calling thread. Returns whether the scan is over. */
bool self_scan_advance(uint64_t duration, struct self_scan_outcome *outcome);

/* Also abandons one that is under way. */
void self_scan_end(void);
