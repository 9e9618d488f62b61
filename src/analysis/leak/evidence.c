#include "analysis/leak/evidence.h"

#include <math.h>

#include "analysis/leak/model.h"

static bool has_enough_points(const struct history *history)
{
    const double *time = history->timeline->time;
    double length = history->now - time[0];
    for (size_t i = 1; i <= history->end; i++)
        if (time[i] - time[i - 1] > WARM_UP * length)
            return false;
    return history->end >= FEW && length > WARM_UP * history->now;
}

/* Growth can be read from the snapshots' trend, or from the ages of the live blocks. The trend is
 * preferred. Where blocks get freed, even a cache holds more young blocks than old, so the ages
 * count only if the oldest stay. They are free of the noise of what is replaced, and so may settle
 * a trend that is too noisy. */
static enum basis measure(const struct history *history, enum part part, struct growth *growth)
{
    bool has_trend = history->end && (!history->width || has_enough_points(history));
    if (has_trend)
        *growth = history_trend(history, part);
    /* An object from a free list that is still open keeps the age of its first use. */
    bool may_settle =
        growth->shape == SHAPE_NOISY && history->frees && !history->timeline->series->last.scripts;
    if (!history->width || (has_trend && !may_settle))
        return BASIS_TREND;
    struct growth ages = history_ages(history, part);
    if (!ages.is_old && history->freed[history->end] >= 2 * SOME * history->bytes)
        ages = (struct growth){.last = history->end};
    if (has_trend && (ages.shape != SHAPE_GROWING || growth->rate <= MOST * ages.rate))
        return BASIS_TREND;
    *growth = ages;
    return BASIS_AGES;
}

/* Garbage that waits for a collector rises in waves, and each may be far higher than the last. A
 * leak under such waves would show in old blocks, or in the troughs. */
static bool may_be_a_wave(const struct history *history, const struct finding *finding)
{
    const double *live = history->live, *time = history->timeline->time;
    double top = 0, fall = 0, trough = history->bytes, part = MOST * MOST * history->bytes;
    for (size_t i = 0; i <= history->end; i++) {
        double most = live[i] + DOUBT_MARGIN * sqrt(history->variance[i]);
        top = fmax(top, live[i]);
        fall = fmax(fall, top - most);
        trough = time[i] > MOST * history->now ? fmin(trough, most) : trough;
    }
    /* If the line went on allocating, the fall that was taken for the teardown was a wave. */
    size_t last = history->timeline->series->points.count - 1, fallen = history->end;
    while (fallen < last && live[fallen] >= MOST * history->bytes)
        fallen++;
    double later = live[last] + history->freed[last] - live[fallen] - history->freed[fallen];
    bool gives_back = fall > part || later > TRIFLE * history->bytes ||
                      history->freed[history->end] > FEW * history->bytes;
    bool is_young = history->width ? finding->usual_age < MOST * history->now : trough < part;
    return later > part || (!finding->is_resized && gives_back && is_young);
}

/* Once the site table is full, a line's new blocks go to a shortened stack. That then grows as the
 * whole stacks lose their old blocks, even if the line holds no more than before. */
static bool replaces_whole_stacks(const struct history *history, uint32_t site)
{
    const struct paths *paths = &history->timeline->series->paths;
    const struct path *start = &paths->list.items[site];
    double fall = 0;
    for (uint32_t i = 0; start->cut == CUT_TABLE && i < paths->list.count; i++) {
        const struct path *path = &paths->list.items[i];
        if (i == site || path->depth < start->depth ||
            memcmp(path->frames, start->frames, start->depth * sizeof(*start->frames)) != 0)
            continue;
        struct history whole = history_of(history->timeline, &i, 1);
        fall += whole.top - whole.live[history->end];
        history_free(&whole);
    }
    return fall > MOST * history->bytes;
}

/* An attached profile does not see the frees of blocks from before it. A full cache that replaces
 * those grows in the profile just as a leak does, but the process does not grow with it. By half
 * time, one with a quick turnover has replaced them. */
static bool replaces_older_blocks(const struct history *history, const struct growth *growth)
{
    const struct series *series = history->timeline->series;
    const double *time = history->timeline->time;
    size_t from = 0, to = growth->last;
    while (from + 1 < to && 2 * time[from + 1] <= growth->since + time[to])
        from++;
    const struct series_point *points = series->points.items;
    double own = history->live[to] - history->live[from];
    double others = fmax(0, (double)(points[to].live_bytes - points[from].live_bytes) - own);
    others = fmax(0, others - DOUBT_MARGIN * sqrt(others * (double)points[to].interval));
    return from == to || own + others - series_process_growth(series, from, to) > MOST * own;
}

/* An object from a free list that is still open, as while time is recorded, stays charged to the
 * line that first made it. In a heap that does not grow, they can drift from one line to another.
 */
static bool takes_over_objects(const struct history *history)
{
    const struct series *series = history->timeline->series;
    const struct series_point *points = series->points.items;
    size_t half = history->end / 2;
    double own = history->bytes - history->live[half];
    double all = (double)(points[history->end].live_bytes - points[half].live_bytes);
    bool churns = history->freed[history->end] > FEW * history->bytes;
    double noise = churns ? DOUBT_MARGIN * sqrt(points[history->end].variance) : 0;
    return series->last.scripts && history->frees && fabs(all) < MOST * own + noise;
}

/* Between the last snapshot and the exit, only the peak tells what happened. */
static bool has_unseen_end(const struct history *history, const struct growth *growth)
{
    const struct series *series = history->timeline->series;
    double end = series->last.elapsed, peak_time = series->last.peak.elapsed;
    bool grew_on =
        peak_time > (history->now + end) / 2 &&
        history->peak_bytes - history->bytes > MOST * growth->rate * (peak_time - history->now);
    return series->has_peak && history->now < (1 - WARM_UP) * end && !grew_on &&
           history->timeline->time[history->end + 1] > (1 - SOME) * end;
}

/* For a line that grew to the end: what else could explain that, if anything. */
static enum basis explain_growth(const struct history *history, const struct finding *finding,
                                 uint32_t site)
{
    if (history->timeline->series->last.sampling.is_attached &&
        replaces_older_blocks(history, &finding->growth))
        return BASIS_REPLACES_OLDER;
    if (finding->observed == BASIS_TREND && may_be_a_wave(history, finding))
        return BASIS_WAVE;
    if (takes_over_objects(history))
        return BASIS_REUSED;
    if (replaces_whole_stacks(history, site))
        return BASIS_SHORTENED;
    return has_unseen_end(history, &finding->growth) ? BASIS_UNSEEN_END : finding->observed;
}

/* For a line that grew and stopped: why it may yet go on, if at all. A buffer that fills at an even
 * pace and doubles when it is full was last enlarged in the second half of the run, so a pause
 * since then is no sign of a limit. */
static enum basis explain_stop(const struct history *history, const struct finding *finding)
{
    if (finding->is_resized && finding->growth.settled > (MOST - SOME) * history->now)
        return BASIS_DOUBLING;
    return history->timeline->series->last.drops.samples ? BASIS_DROPS : finding->observed;
}

/* For a line whose curve shows no growth: what it does instead. */
static enum basis explain_flat(const struct history *history, const struct finding *finding)
{
    const struct series *series = history->timeline->series;
    double freed = history->freed[history->end], end = series->last.elapsed;
    double early = history->width ? history_share_before(history, WARM_UP * history->now) : NAN;
    if (finding->observed == BASIS_AGES && history->bytes > FEW * LEAST_BYTES && history->frees &&
        early < 1 - 2 * SOME && finding->growth.shape == SHAPE_FLAT) {
        if (finding->is_resized && early < MOST)
            return BASIS_DOUBLING;
        if (freed < MOST * history->bytes)
            return BASIS_ONLY_RECENT;
    }
    if (history->peak_bytes > fmax(history->top / MOST, SOME * (double)series->last.peak.bytes)) {
        size_t count = series->points.count;
        bool is_unseen = count < 2 || history->timeline->time[count - 2] < MOST * end;
        bool is_last =
            series_ends_at_exit(series) && series->last.peak.elapsed > (1 - WARM_UP) * end;
        return is_unseen && is_last && history->peak_bytes > FEW * LEAST_BYTES &&
                       (history->long_lived_objects > 0 || !history->short_lived_objects)
                   ? BASIS_FREED_AT_EXIT
                   : BASIS_SPIKE;
    }
    bool keeps_nothing = history->mean <= TRIFLE * history->allocated_bytes;
    bool empties = !history->bytes || finding->growth.shape == SHAPE_WAVES;
    if ((empties || keeps_nothing) &&
        history->short_lived_objects > MOST * history->allocated_objects)
        return BASIS_SHORT_LIVED;
    if (empties)
        return keeps_nothing ? BASIS_NOT_KEPT : BASIS_EMPTIES;
    if (early > 1 - 2 * SOME)
        return BASIS_START_UP;
    return history->width && freed > MOST * history->bytes ? BASIS_TURNOVER : finding->observed;
}

static enum basis explain(const struct history *history, const struct finding *finding,
                          uint32_t site)
{
    const struct series *series = history->timeline->series;
    enum shape shape = finding->growth.shape;
    if (series->points.count == 1 && !history->width && history->bytes)
        return BASIS_NO_AGES;
    /* The ages of what a forked child inherits tell of its parent's growth, not its own. */
    bool is_inherited = finding->observed == BASIS_AGES &&
                        history_share_before(history, series->last.forked) > MOST;
    if (history->bytes && (is_inherited || series->sites.items[site].is_import))
        return BASIS_START_UP;
    if (shape == SHAPE_GROWING)
        return explain_growth(history, finding, site);
    return shape <= SHAPE_WAVES    ? explain_flat(history, finding)
           : shape <= SHAPE_FADING ? explain_stop(history, finding)
                                   : finding->observed;
}

static void note_scan(const struct series *series, struct finding *finding)
{
    double most = 0, scanned = 0, measured = 0, resident = 0;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        if (site->held.holder.kind && site->held.bytes > most) {
            most = site->held.bytes;
            finding->holder = &site->held.holder;
        }
        scanned += site->held.bytes;
        measured += site->held.measured_bytes;
        resident += site->held.resident_bytes;
        finding->pinned_bytes += site->held.pinned_bytes;
        finding->hides_pointers |= site->lost.hides_pointers;
        finding->depth = site->held.depth > finding->depth ? site->held.depth : finding->depth;
    }
    finding->resident_share = measured ? fmin(1, resident / measured) : NAN;
    bool grows = finding->growth.shape == SHAPE_GROWING;
    /* A scan that came before nearly all of the growth cannot call it held. */
    double grown = grows ? fmin(finding->growth.bytes, finding->live_bytes) : 0;
    bool has_seen =
        scanned && (!grown || scanned > finding->live_bytes - (1 - LEAST_PAUSE) * grown);
    finding->reach = has_seen && !finding->hides_pointers ? REACH_HELD : REACH_UNKNOWN;
    finding->holder = finding->hides_pointers ? NULL : finding->holder;
}

/* A few threads may be a pool that the exit ends. */
static void note_threads(const struct series *series, struct finding *finding)
{
    double threads = 0, bytes = 0;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        if (series->paths.list.items[finding->sites.items[i]].kind == KIND_THREAD) {
            threads += (double)site->live_objects;
            bytes += (double)site->live_bytes;
        }
    }
    if (threads && (finding_rises(finding) || (threads >= MANY && series_has_ended(series)))) {
        finding->observed = BASIS_UNJOINED;
        finding->live_objects = threads;
        finding->growth.bytes = fmax(finding->growth.bytes, bytes);
    }
}

struct finding evidence_of(const struct timeline *timeline, const uint32_t *sites, size_t count,
                           enum part part)
{
    const struct series *series = timeline->series;
    struct history history = history_of(timeline, sites, count);
    struct finding finding = {
        .path_count = count,
        .part = part,
        .point = history.end,
        .live_bytes = history.bytes,
        .top_bytes = history.top,
        .usual_age = history_usual_age(&history),
        .allocated_bytes = history.allocated_bytes,
        .allocated_objects = history.allocated_objects,
        .short_lived_objects = history.short_lived_objects,
        .peak_bytes = history.peak_bytes,
        .live_objects = history.objects,
        .frees = history.frees,
        .is_resized = history_is_resized(&history),
        .is_torn_down = history.live[series->points.count - 1] < MOST * history.bytes,
    };
    vector_append(&finding.sites, sites, count);
    finding.observed = measure(&history, part, &finding.growth);
    finding.observed = part == PART_LOST ? BASIS_LOST : explain(&history, &finding, *sites);
    if (part != PART_ALL) { /* The frees are needed no more. */
        history_part(&history, part, history.end + 1, history.freed);
        finding.live_bytes = history.freed[history.end];
    }
    if (finding.observed >= BASIS_START_UP)
        finding.growth = (struct growth){.last = history.end};
    note_scan(series, &finding);
    if (part != PART_LOST)
        note_threads(series, &finding);
    /* With more samples than a leak needs to be seen, more would not change a verdict. */
    finding.is_coarse = finding.growth.bytes > 0 &&
                        FEW * MANY * history.variance[history.end] > pow(finding.growth.bytes, 2);
    history_free(&history);
    return finding;
}
