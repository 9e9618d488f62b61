#include "analysis/leak/lost.h"

#include <math.h>

#include "analysis/leak/program_kind.h"
#include "analysis/leak/python_habits.h"

#define MOST 0.5
#define SMALL_REST 0.1       /* Of a line's live bytes: not worth a row of its own. */
#define LEAST_SEEN_SHARE 0.2 /* Of the growth: a scan that saw less cannot call it held. */
#define WIDEST_CORRECTION 2  /* Times the upper margin of the site's 95% interval. */

struct lost_totals lost_totals_of(const struct series *series)
{
    const struct scan_summary *scan = &series->last.scan;
    double bytes = 0, variance = 0, late = 0;
    for (size_t i = 0; i < series->sites.count; i++) {
        bytes += series->sites.items[i].lost.bytes;
        late += series->sites.items[i].lost.late_bytes;
        variance += series->sites.items[i].lost.variance;
    }
    /* The scan counts in the allocator's sizes, and the sites in the program's. */
    double sampled = (double)scan->sampled_lost_bytes;
    return (struct lost_totals){((double)scan->lost_bytes - sampled) *
                                    (sampled ? bytes / sampled : 1),
                                variance, late > 0 && program_kind_of(series) == PROGRAM_JOB};
}

/* The error is shared out by variance, so exact sites stay as they are. What a site's own samples
 * cannot account for belongs to sites that have none. */
static double corrected(struct series_lost lost, struct lost_totals totals)
{
    if (!lost.variance)
        return lost.bytes;
    struct interval interval =
        interval_of((struct estimate){.value = lost.bytes, .variance = lost.variance});
    double change = fmin(totals.error * lost.variance / totals.variance,
                         WIDEST_CORRECTION * (interval.high - lost.bytes));
    return fmax(lost.bytes + change, lost.bytes / fmax(1, lost.objects));
}

static void note_holder(const struct series *series, struct finding *finding)
{
    double most = 0, scanned = 0, measured = 0, resident = 0;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_held *held = &series->sites.items[finding->sites.items[i]].held;
        if (held->holder.kind && held->bytes > most) {
            most = held->bytes;
            finding->holder = &held->holder;
        }
        scanned += held->bytes;
        finding->hides_pointers |= series->sites.items[finding->sites.items[i]].lost.hides_pointers;
        measured += held->measured_bytes;
        resident += held->resident_bytes;
        finding->pinned_bytes += held->pinned_bytes;
    }
    finding->resident_share = measured ? fmin(1, resident / measured) : NAN;
    /* Python is scanned just before its teardown, which is later than any snapshot of the leak. */
    if (finding->verdict == VERDICT_LEAK && finding->is_torn_down &&
        scanned > finding->live_bytes &&
        series->last.scan.elapsed > series->points.items[finding->point].elapsed) {
        finding->growth.bytes += scanned - finding->live_bytes;
        finding->live_bytes = scanned;
    }
    double grown =
        finding->verdict == VERDICT_LEAK ? fmin(finding->growth.bytes, finding->live_bytes) : 0;
    bool saw_growth = !grown || scanned > finding->live_bytes - (1 - LEAST_SEEN_SHARE) * grown;
    finding->reach = scanned && saw_growth && !finding->hides_pointers ? REACH_HELD : REACH_UNKNOWN;
    finding->holder = finding->hides_pointers ? NULL : finding->holder;
}

/* The scan before the exit knows only the blocks that existed then. In a job that skips its
 * clean-up, later blocks were most likely dropped at exit too. The exceptions are a line that was
 * losing blocks earlier, and a line of the user's own with no block known to be dropped. */
static bool is_dropped_at_exit(const struct series *series, struct lost_totals totals,
                               const struct finding *finding, struct series_lost lost)
{
    if (lost.late_bytes > MOST * lost.bytes)
        return true;
    return totals.skips_clean_up && !lost.earlier_bytes &&
           (lost.late_bytes || !series->sites.items[*finding->sites.items].is_own);
}

static struct finding split_off_rest(struct finding *finding, double lost_bytes, bool grows_too)
{
    struct finding rest = *finding;
    memset(&rest.sites, 0, sizeof(rest.sites));
    vector_append(&rest.sites, finding->sites.items, finding->sites.count);
    rest.live_bytes -= lost_bytes;
    rest.growth.bytes -= lost_bytes;
    if (!grows_too) {
        rest.verdict = VERDICT_STEADY;
        rest.basis = BASIS_NOT_LOST;
        rest.growth = (struct growth){0};
    }
    finding->live_bytes = lost_bytes;
    finding->peak_bytes = fmin(finding->peak_bytes, lost_bytes);
    rest.peak_bytes -= finding->peak_bytes;
    finding->pinned_bytes = 0;
    return rest;
}

bool lost_split_probable(const struct series *series, struct finding *finding,
                         struct finding *probable)
{
    *probable = (struct finding){.verdict = VERDICT_UNSURE,
                                 .basis = BASIS_PROBABLY_LOST,
                                 .point = finding->point,
                                 .last_point = finding->last_point,
                                 .resident_share = NAN};
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_lost *lost = &series->sites.items[finding->sites.items[i]].lost;
        if (lost->probable_bytes)
            vector_push(&probable->sites, finding->sites.items[i]);
        probable->probable_bytes += lost->probable_bytes;
        probable->live_objects += lost->probable_objects;
    }
    probable->path_count = probable->sites.count;
    probable->growth.bytes = probable->live_bytes = probable->probable_bytes;
    finding->live_bytes = fmax(0, finding->live_bytes - probable->live_bytes);
    return probable->path_count;
}

bool lost_apply(const struct series *series, struct lost_totals totals, struct finding *finding,
                struct finding *rest, double *unplaced)
{
    struct series_lost lost = {0};
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_lost *site = &series->sites.items[finding->sites.items[i]].lost;
        lost.bytes += site->bytes;
        lost.objects += site->objects;
        lost.variance += site->variance;
        lost.earlier_bytes += site->earlier_bytes;
        lost.late_bytes += site->late_bytes;
    }
    note_holder(series, finding);
    if (!lost.bytes || finding->basis == BASIS_UNJOINED)
        return false;

    double scale = corrected(lost, totals) / lost.bytes;
    *unplaced -= (scale - 1) * lost.bytes;
    /* If the loss is small, one sample may stand for more than the scan found in all. */
    if (python_habits_explain_loss(series, finding,
                                   fmin(scale * lost.bytes, (double)series->last.scan.lost_bytes)))
        return false;

    /* A line that was losing its growth at the scan has gone on losing it since. */
    struct growth *growth = &finding->growth;
    bool grows = finding->verdict == VERDICT_LEAK;
    double unscanned =
        fmax(0, series->points.items[finding->last_point].elapsed - series->last.scan.elapsed);
    bool loses_growth = growth->shape >= SHAPE_SLOWING &&
                        lost.bytes > MOST * (growth->bytes - growth->rate * unscanned);
    double since = loses_growth && grows ? growth->rate * unscanned : 0;
    double leaked = lost.bytes + fmax(0, fmin(since, finding->live_bytes - lost.bytes));
    bool has_rest = finding->live_bytes - leaked > SMALL_REST * finding->live_bytes;
    if (has_rest)
        *rest =
            split_off_rest(finding, leaked, finding->verdict <= VERDICT_UNSURE && !loses_growth);

    if (!loses_growth)
        *growth = (struct growth){.shape = has_rest ? SHAPE_FLAT : growth->shape,
                                  .settled = growth->settled};
    growth->bytes = scale * leaked;
    growth->rate *= scale;
    growth->rate_interval =
        (struct interval){scale * growth->rate_interval.low, scale * growth->rate_interval.high};
    finding->live_bytes = fmax(finding->live_bytes, leaked) + (scale - 1) * leaked;
    finding->lost_bytes = scale * lost.bytes;
    finding->lost_objects = fmax(1, scale * lost.objects);
    finding->is_dropped_at_exit = is_dropped_at_exit(series, totals, finding, lost);
    finding->verdict = VERDICT_LEAK;
    finding->basis = BASIS_LOST;
    finding->reach = REACH_LOST;
    finding->holder = NULL;
    return has_rest;
}
