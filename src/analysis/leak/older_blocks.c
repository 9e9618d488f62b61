#include "analysis/leak/older_blocks.h"

#include <math.h>

/* Of a line's growth: if more than this may have replaced older blocks, it is no sure leak. */
#define MOST_REPLACED_SHARE 0.5
#define NOISE_MARGIN 2.0 /* Standard deviations of the other leaks' growth. */

static double resident_rate(const struct series_point *from, const struct series_point *to)
{
    while (to > from && !to->anonymous) /* A process that has ended has none. */
        to--;
    if (!from->anonymous || to->elapsed <= from->elapsed)
        return -INFINITY;
    return (double)(to->anonymous - from->anonymous - (to->profiler - from->profiler)) /
           (to->elapsed - from->elapsed);
}

/* Figures come seldom, so the span begins with the last that were read before it, if any. */
static double allocator_rate(const struct series *series, const struct series_point *from,
                             const struct series_point *to)
{
    const struct series_point *first = NULL, *last = NULL;
    for (const struct series_point *point = series->points.items; point <= to; point++) {
        if (!point->allocator_held)
            continue;
        first = !first || point->allocator_elapsed <= from->elapsed ? point : first;
        last = point;
    }
    if (!first || last->allocator_elapsed <= first->allocator_elapsed)
        return -INFINITY;
    return (double)(last->allocator_allocated - first->allocator_allocated) /
           (last->allocator_elapsed - first->allocator_elapsed);
}

/* RSS misses blocks that are never touched or that fill gaps, and the allocator misses Python's
 * arenas and mappings. Each errs low, so the larger counts. */
static double process_growth(const struct series *series, size_t first, size_t last)
{
    const struct series_point *from = &series->points.items[first],
                              *to = &series->points.items[last];
    double rate = fmax(resident_rate(from, to), allocator_rate(series, from, to));
    return rate > 0 ? rate * (to->elapsed - from->elapsed) : 0;
}

/* The point halfway through the finding's growth. By then a cache with a quick turnover has
 * replaced its older blocks. */
static size_t halfway(const struct series *series, const struct finding *finding)
{
    const struct series_point *points = series->points.items;
    double middle = (finding->growth.since + points[finding->last_point].elapsed) / 2;
    size_t point = 0;
    while (point + 1 < finding->last_point && points[point + 1].elapsed <= middle)
        point++;
    return point;
}

static bool is_in_question(const struct finding *finding)
{
    return finding->verdict == VERDICT_LEAK && finding->basis != BASIS_UNJOINED;
}

void older_blocks_weigh(const struct series *series, struct finding *findings, size_t count)
{
    if (!series->last.sampling.is_attached)
        return;
    const struct series_point *points = series->points.items;
    double *live = memory_zeroed(series->points.count, sizeof(*live));
    double *all = memory_zeroed(series->points.count, sizeof(*all));
    for (const struct finding *finding = findings; finding < findings + count; finding++) {
        if (!is_in_question(finding))
            continue;
        finding_history(series, finding, live);
        for (size_t i = 0; i < series->points.count; i++)
            all[i] += live[i];
    }
    for (struct finding *finding = findings; finding < findings + count; finding++) {
        if (!is_in_question(finding))
            continue;
        finding_history(series, finding, live);
        size_t first = halfway(series, finding), last = finding->last_point;
        double own = live[last] - live[first], others = all[last] - all[first] - own;
        double noise = NOISE_MARGIN * sqrt(fmax(0, others) * (double)points[last].interval);
        double replaced = own + fmax(0, others - noise) - process_growth(series, first, last);
        if (first == last || replaced > MOST_REPLACED_SHARE * own) {
            finding->verdict = VERDICT_UNSURE;
            finding->basis = BASIS_REPLACES_OLDER;
        }
    }
    free(live);
    free(all);
}
