#include "analysis/rank/limit.h"

#include <math.h>

#include "util/intern.h"

static double longest_interval(const struct profile *profile)
{
    return profile ? (double)profile_longest_period(profile) : 0;
}

/* At the interval T, a total of N bytes has a variance of at most N T. This puts the limit four
 * standard deviations from the estimate. */
static int64_t finer_interval(const struct ranking *ranking, double limit)
{
    enum { DEVIATIONS = 4, LEAST_STEP = 4, STEP_FOR_COUNTS = 64, SHORTEST_SAMPLED = 16 };
    const struct row *total = &ranking->total;
    double now = fmax(longest_interval(ranking->before), longest_interval(ranking->after));
    double deviation = ((double)total->value - limit) / DEVIATIONS;
    double bytes = fmax(1, (double)total->before + (double)total->after);
    double interval = ranking->type.unit == intern("bytes")
                          ? fmin(deviation * deviation / bytes, now / LEAST_STEP)
                          : now / STEP_FOR_COUNTS;
    return interval < SHORTEST_SAMPLED ? 1 : (int64_t)exp2(floor(log2(interval)));
}

struct limit_check limit_check(const struct ranking *ranking, struct limit limit)
{
    const struct row *total = &ranking->total;
    struct limit_check check = {
        .amount = limit.is_percent ? (double)total->before * limit.amount / 100 : limit.amount};
    if (total->interval.low > check.amount)
        check.outcome = LIMIT_PASSED;
    else if (snapshot_lacks_blocks(&ranking->after->snapshot))
        check.outcome = LIMIT_LACKS_BLOCKS;
    else if (total->interval.high > check.amount)
        check.outcome = LIMIT_IN_NOISE;
    /* As for `leaks`, 0 asks only whether anything was found: no sampled run can rule out a byte.
     */
    if (check.outcome == LIMIT_IN_NOISE && !limit.amount && total->value <= 0 &&
        (!ranking->before || !ranking->rows.count))
        check.outcome = LIMIT_KEPT;
    if (check.outcome == LIMIT_IN_NOISE)
        check.finer_interval = finer_interval(ranking, check.amount);
    return check;
}
