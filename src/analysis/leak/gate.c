#include "analysis/leak/gate.h"

#include <math.h>

struct gate gate_check(const struct series *series, const struct leaks *leaks, double limit)
{
    const struct series_point *point = &series->points.items[leaks->point];
    double counted = leaks->leaked_bytes + leaks->growing_bytes;
    if (counted > limit)
        return (struct gate){GATE_ABOVE, counted};
    if (snapshot_lacks_blocks(&series->last))
        return (struct gate){GATE_DROPS, counted};
    double possible =
        counted + leaks->doubtful_bytes + leaks->probable_bytes + leaks->unplaced_bytes;
    if (possible > limit)
        return (struct gate){GATE_DOUBTFUL, possible};

    /* A heap that is below the limit as a whole needs no verdicts. */
    double unsampled = growth_least_noticed(leaks->sample_weight);
    double heap = (double)point->live_bytes + unsampled;
    if (fmin(heap, point->anonymous ? (double)point->anonymous : heap) <= limit)
        return (struct gate){GATE_PASSED, counted};
    if (leaks->only_lost)
        return (struct gate){series->last.scan.cause && !series->last.scan.skipped.reason
                                 ? GATE_PASSED
                                 : GATE_NO_SCAN,
                             counted};
    if (isnan(leaks->smallest_seen))
        return (struct gate){GATE_NO_TREND, counted};
    /* No sampled run can rule out a single byte, so a limit of 0 asks only for what was found. */
    if (limit > 0 && unsampled > limit)
        return (struct gate){GATE_TOO_COARSE, unsampled};
    return (struct gate){GATE_PASSED, counted};
}
