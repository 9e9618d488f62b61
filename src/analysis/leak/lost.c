#include "analysis/leak/lost.h"

#include <math.h>

#include "analysis/leak/evidence.h"
#include "analysis/leak/model.h"

struct lost_totals lost_totals_of(const struct series *series)
{
    const struct scan_summary *scan = &series->last.scan;
    double bytes = 0, variance = 0;
    for (size_t i = 0; i < series->sites.count; i++) {
        bytes += series->sites.items[i].lost.bytes;
        variance += series->sites.items[i].lost.variance;
    }
    /* The scan counts in the allocator's sizes, and the sites in the program's. */
    double sampled = (double)scan->sampled_lost_bytes;
    return (struct lost_totals){
        ((double)scan->lost_bytes - sampled) * (sampled ? bytes / sampled : 1), variance};
}

/* The error is shared out by variance, so exact sites stay as they are. What lies far outside a
 * site's interval belongs to sites that have no samples. */
static double corrected(struct series_lost lost, struct lost_totals totals)
{
    if (!lost.variance)
        return lost.bytes;
    struct interval interval =
        interval_of((struct estimate){.value = lost.bytes, .variance = lost.variance});
    double change =
        fmin(totals.error * lost.variance / totals.variance, 2 * (interval.high - lost.bytes));
    return fmax(lost.bytes + change, lost.bytes / fmax(1, lost.objects));
}

/* The scan before the exit found the blocks held and none lost, and it came late. A young block or
 * two may just have been in use at that moment. That scan knows only the blocks that existed then,
 * which in a growing job may be few. */
static bool is_dropped_at_exit(const struct series *series, bool is_job,
                               const struct finding *finding, struct series_lost lost)
{
    double length = series->last.elapsed;
    return lost.late_bytes > (is_job ? SOME : MOST) * lost.bytes &&
           lost.earlier_bytes < SOME * lost.bytes &&
           (is_job || series->earlier_scan_elapsed > (1 - WARM_UP) * length) &&
           (lost.objects >= MANY || finding->usual_age > WARM_UP * length);
}

static int most_lost_first(const void *left, const void *right, void *sites)
{
    const struct series_lost *a =
                                 &((const struct series_site *)sites)[*(const uint32_t *)left].lost,
                             *b = &((const struct series_site *)sites)[*(const uint32_t *)right]
                                       .lost;
    return COMPARE(b->bytes, a->bytes)
               ?: COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

struct finding lost_finding(const struct timeline *timeline, bool is_job, struct lost_totals totals,
                            const uint32_t *sites, size_t count, double *unplaced)
{
    const struct series *series = timeline->series;
    struct series_lost lost = {0};
    VECTOR(uint32_t) losing = {0};
    for (size_t i = 0; i < count; i++) {
        const struct series_lost *site = &series->sites.items[sites[i]].lost;
        if (site->bytes)
            vector_push(&losing, sites[i]);
        lost.bytes += site->bytes;
        lost.sampled_bytes += site->sampled_bytes;
        lost.objects += site->objects;
        lost.variance += site->variance;
        lost.earlier_bytes += site->earlier_bytes;
        lost.late_bytes += site->late_bytes;
        lost.inherited_bytes += site->inherited_bytes;
    }
    if (!losing.count)
        return (struct finding){0};
    vector_sort_with(&losing, most_lost_first, series->sites.items);
    struct finding finding = evidence_of(timeline, losing.items, losing.count, PART_LOST);
    vector_free(&losing);

    double scale = corrected(lost, totals) / lost.bytes;
    *unplaced -= (scale - 1) * lost.bytes;
    const double curve_scale = lost.sampled_bytes ? scale * lost.bytes / lost.sampled_bytes : 1;
    /* The curve may go on after the scan. */
    finding.live_bytes = fmax(0, finding.live_bytes - lost.inherited_bytes - lost.sampled_bytes);
    finding.peak_bytes = fmin(finding.peak_bytes, finding.live_bytes + lost.sampled_bytes);
    finding_recount_peak(&finding, lost.sampled_bytes, scale * lost.bytes);
    finding_scale(&finding, curve_scale);
    finding.growth.bytes = finding.live_bytes += scale * lost.bytes;
    finding.lost_bytes = scale * lost.bytes;
    /* The scan's count is exact, and a line's may be an estimate. */
    finding.lost_objects =
        fmax(1, fmin(scale * lost.objects, (double)series->last.scan.lost_blocks ?: INFINITY));
    finding.is_dropped_at_exit = is_dropped_at_exit(series, is_job, &finding, lost);
    finding.reach = REACH_LOST;
    finding.holder = NULL;
    return finding;
}

struct finding lost_probable_finding(const struct timeline *timeline, const uint32_t *sites,
                                     size_t count)
{
    struct finding finding = {.observed = BASIS_PROBABLY_LOST,
                              .point = timeline->end,
                              .growth.last = timeline->end,
                              .resident_share = NAN};
    for (size_t i = 0; i < count; i++) {
        const struct series_lost *lost = &timeline->series->sites.items[sites[i]].lost;
        if (lost->probable_bytes)
            vector_push(&finding.sites, sites[i]);
        finding.probable_bytes += lost->probable_bytes;
    }
    finding.path_count = finding.sites.count;
    finding.growth.bytes = finding.live_bytes = finding.probable_bytes;
    return finding;
}
