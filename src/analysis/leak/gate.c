#include "analysis/leak/gate.h"

#include <math.h>

#include "analysis/leak/history.h"

/* A fork that came and went is not scanned, since its parent is. */
static bool lacks_scan(const struct series *series, const struct leaks *leaks)
{
    const struct scan_summary *scan = &series->last.scan;
    return (scan->skipped.reason || (leaks->only_lost && !scan->cause)) &&
           !series_is_brief_fork(series);
}

/* A scan counts lost blocks one by one. Other findings are as uncertain as their live bytes; or,
 * if it has counted those, as the share of them that is growth. */
static struct interval counted_interval(const struct series *series, const struct leaks *leaks)
{
    struct timeline timeline = timeline_of(series);
    struct estimate sum = {0};
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        if (finding->suppression || finding->verdict > VERDICT_GROWING)
            continue;
        sum.value += finding->growth.bytes;
        if (finding->basis == BASIS_LOST || finding->live_bytes <= 0)
            continue;
        struct history history = history_of(&timeline, finding->sites.items, finding->sites.count);
        const double share = fmin(1, finding->growth.bytes / finding->live_bytes);
        sum.variance +=
            history.variance[finding->point] * share * (finding->is_counted ? 1 - share : 1);
        history_free(&history);
    }
    timeline_free(&timeline);
    return interval_of(sum);
}

struct gate gate_check(const struct series *series, const struct leaks *leaks, double limit,
                       bool allows_blind)
{
    double counted = leaks->leaked_bytes + leaks->growing_bytes;
    struct interval interval = counted ? counted_interval(series, leaks) : (struct interval){0};
    if (limit > 0 && interval.low <= limit && interval.high > limit)
        return (struct gate){GATE_IN_NOISE, counted, interval};
    if (counted > limit)
        return (struct gate){GATE_ABOVE, .bytes = counted};
    if (series->last.drops.samples || (snapshot_lacks_blocks(&series->last) && !allows_blind))
        return (struct gate){GATE_DROPS, .bytes = counted};
    double unseen = allows_blind ? 0 : leaks->account.unseen_bytes;
    if (counted + unseen > limit)
        return (struct gate){GATE_UNSEEN, .bytes = unseen};
    double possible =
        counted + unseen + leaks->doubtful_bytes + leaks->probable_bytes + leaks->unplaced_bytes;
    if (possible > limit)
        return (struct gate){GATE_DOUBTFUL, .bytes = possible};
    const enum ending ending = series_ending(series, NULL);
    if (ending == ENDING_CRASHED && !series_is_brief_fork(series) && !allows_blind)
        return (struct gate){GATE_CRASHED, .bytes = counted};
    const bool missed_scan = series->last.scan.skipped.reason || ending >= ENDING_KILLED;
    if (lacks_scan(series, leaks) && !(allows_blind && missed_scan))
        return (struct gate){GATE_NO_SCAN, .bytes = counted};

    /* A heap that is below the limit as a whole needs no verdicts. */
    const struct series_point *point = &series->points.items[leaks->point];
    double unsampled = growth_least_noticed(leaks->sample_weight);
    double heap = (double)point->live_bytes + unsampled;
    if (leaks->only_lost || fmin(heap, (double)point->memory.anonymous ?: heap) <= limit)
        return (struct gate){GATE_PASSED, .bytes = counted};
    if (isnan(leaks->smallest_seen) && !snapshot_lacks_blocks(&series->last))
        return (struct gate){GATE_NO_TREND, .bytes = counted};
    /* No sampled run can rule out a single byte, so a limit of 0 asks only for what was found. */
    if (limit > 0 && unsampled > limit)
        return (struct gate){GATE_TOO_COARSE, .bytes = unsampled};
    return (struct gate){GATE_PASSED, .bytes = counted};
}
