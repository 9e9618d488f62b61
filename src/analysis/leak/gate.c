#include "analysis/leak/gate.h"

#include <math.h>

/* A fork that came and went is not scanned, since its parent is. */
static bool lacks_scan(const struct series *series, const struct leaks *leaks)
{
    const struct scan_summary *scan = &series->last.scan;
    return (scan->skipped.reason || (leaks->only_lost && !scan->cause)) &&
           !series_is_brief_fork(series);
}

struct gate gate_check(const struct series *series, const struct leaks *leaks, double limit,
                       bool allows_blind)
{
    double counted = leaks->leaked_bytes + leaks->growing_bytes;
    if (counted > limit)
        return (struct gate){GATE_ABOVE, counted};
    if (series->last.drops.samples || (snapshot_lacks_blocks(&series->last) && !allows_blind))
        return (struct gate){GATE_DROPS, counted};
    double unseen = allows_blind ? 0 : leaks->account.unseen_bytes;
    if (counted + unseen > limit)
        return (struct gate){GATE_UNSEEN, unseen};
    double possible =
        counted + unseen + leaks->doubtful_bytes + leaks->probable_bytes + leaks->unplaced_bytes;
    if (possible > limit)
        return (struct gate){GATE_DOUBTFUL, possible};
    if (lacks_scan(series, leaks) && (!allows_blind || !series->last.scan.skipped.reason))
        return (struct gate){GATE_NO_SCAN, counted};

    /* A heap that is below the limit as a whole needs no verdicts. */
    const struct series_point *point = &series->points.items[leaks->point];
    double unsampled = growth_least_noticed(leaks->sample_weight);
    double heap = (double)point->live_bytes + unsampled;
    if (leaks->only_lost || fmin(heap, (double)point->memory.anonymous ?: heap) <= limit)
        return (struct gate){GATE_PASSED, counted};
    if (isnan(leaks->smallest_seen) && !snapshot_lacks_blocks(&series->last))
        return (struct gate){GATE_NO_TREND, counted};
    /* No sampled run can rule out a single byte, so a limit of 0 asks only for what was found. */
    if (limit > 0 && unsampled > limit)
        return (struct gate){GATE_TOO_COARSE, unsampled};
    return (struct gate){GATE_PASSED, counted};
}
