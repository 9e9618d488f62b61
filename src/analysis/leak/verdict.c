#include "analysis/leak/verdict.h"

#include <math.h>

#include "analysis/leak/history.h"
#include "analysis/leak/python_habits.h"

#define MOST 0.5
#define NEARLY_ALL 0.9
#define LONGEST_GAP 0.3  /* Of the run: with a longer one between snapshots, the ages tell more. */
#define RECENT_SHARE 0.3 /* Of the run: blocks that are all younger are being replaced. */
#define PEAK_SHARE 0.05  /* Of the heap's peak: what a line must hold of it to be noted for it. */
#define FLEETING_SHARE 0.002 /* Of its allocated bytes: a line that holds less keeps nothing. */
#define FALL_MARGIN 2.0      /* Standard deviations. */
/* Of the run. A buffer that fills at an even pace last doubled after 0.5, give or take the load. */
#define LAST_DOUBLING 0.45
#define LEAST_SUSPECT_BYTES 65536.0 /* Without a trend, less is not worth a doubt. */

enum {
    LEAST_TREND_POINTS = 5,
    FINE_SAMPLES = 64,   /* With this many, more would not change a verdict. */
    LEAST_UNJOINED = 16, /* Fewer threads may be a pool that the exit ends. */
};

static void decide(struct finding *finding, enum verdict verdict, enum basis basis)
{
    finding->verdict = verdict;
    finding->basis = basis;
}

static void decide_by_shape(struct finding *finding, struct growth growth, enum basis basis)
{
    static const enum verdict verdicts[] = {
        [SHAPE_FLAT] = VERDICT_STEADY,      [SHAPE_WAVES] = VERDICT_TRANSIENT,
        [SHAPE_LEVELLED] = VERDICT_PLATEAU, [SHAPE_FADING] = VERDICT_PLATEAU,
        [SHAPE_SLOWING] = VERDICT_UNSURE,   [SHAPE_BRIEF] = VERDICT_UNSURE,
        [SHAPE_NOISY] = VERDICT_UNSURE,     [SHAPE_GROWING] = VERDICT_LEAK};
    finding->growth = growth;
    decide(finding, verdicts[growth.shape], basis);
}

/* Where the ages are not known, a line that was nearly empty late in the run shows it too. */
static bool holds_young_blocks(const struct history *history, const struct finding *finding)
{
    if (history->width)
        return finding->usual_age < MOST * history->now;
    double least = history->bytes;
    for (size_t i = 0; i <= history->end; i++)
        if (history->timeline->time[i] > MOST * history->now)
            least = fmin(least, history->live[i] + FALL_MARGIN * sqrt(history->variance[i]));
    return least < VERDICT_WAVE_SHARE * history->bytes;
}

/* Garbage that waits for a collector rises in waves, and each may be far higher than the last. A
 * leak under such waves would show in old blocks. */
static bool may_be_a_wave(const struct history *history, const struct finding *finding)
{
    double top = 0, fall = 0;
    for (size_t i = 0; i <= history->end; i++) {
        top = fmax(top, history->live[i]);
        fall = fmax(fall, top - history->live[i] - FALL_MARGIN * sqrt(history->variance[i]));
    }
    /* If the line filled again, the fall that was taken for the teardown was a wave. */
    double trough = history->bytes;
    for (size_t i = history->end; i < history->timeline->series->points.count; i++) {
        trough = fmin(trough, history->live[i]);
        if (trough < MOST * history->bytes &&
            history->live[i] - trough > VERDICT_WAVE_SHARE * history->bytes)
            return true;
    }
    bool gives_back = fall > VERDICT_WAVE_SHARE * history->bytes ||
                      history_works_after_fall(history, finding->sites.items, finding->sites.count);
    return !finding->is_resized && gives_back && holds_young_blocks(history, finding);
}

static void decide_by_trend(const struct history *history, struct finding *finding)
{
    finding->last_point = history_last_busy(history);
    decide_by_shape(finding, history_trend(history), BASIS_TREND);
    /* A timer that keeps step with a buffer's rhythm can make the buffer seem to rise. */
    const char *trigger = history->timeline->series->points.items[history->end / 2].trigger;
    if (finding->verdict == VERDICT_LEAK && trigger && strcmp(trigger, "timer") == 0 &&
        history->width && history->freed > history->bytes && !finding->is_resized &&
        finding->usual_age < RECENT_SHARE * (history->now - finding->growth.since))
        decide(finding, VERDICT_UNSURE, BASIS_ONLY_RECENT);
    else if (finding->verdict == VERDICT_LEAK && may_be_a_wave(history, finding))
        decide(finding, VERDICT_UNSURE, BASIS_WAVE);
    else if (finding->growth.shape == SHAPE_LEVELLED && finding->is_resized &&
             finding->growth.settled > LAST_DOUBLING * history->now)
        decide(finding, VERDICT_UNSURE, BASIS_DOUBLING);
}

/* Where blocks get freed, even a cache holds more young blocks than old, which looks like
 * growth. */
static void decide_by_ages(const struct history *history, struct finding *finding)
{
    struct growth growth = history_ages(history);
    finding->last_point = history->end;
    if (history->freed < (1 - NEARLY_ALL) * history->bytes || growth.is_old) {
        decide_by_shape(finding, growth, BASIS_AGES);
        return;
    }
    decide_by_shape(finding, (struct growth){.shape = SHAPE_FLAT}, BASIS_AGES);
    if (history->bytes < LEAST_SUSPECT_BYTES ||
        history_share_before(history, RECENT_SHARE * history->now) > NEARLY_ALL)
        return;
    if (finding->is_resized && history_share_before(history, RECENT_SHARE * history->now) < MOST)
        decide(finding, VERDICT_UNSURE, BASIS_RESIZED);
    else if (history->freed < MOST * history->bytes)
        decide(finding, VERDICT_UNSURE, BASIS_ONLY_RECENT);
}

/* The ages are a second test, free of the noise of what is replaced. By themselves they cannot tell
 * a leak from a cache that turns over slowly, so the trend must agree with them. */
static void confirm_by_ages(const struct history *history, struct finding *finding)
{
    struct growth ages = history_ages(history);
    if (ages.shape == SHAPE_GROWING && ages.is_old && finding->growth.rate > MOST * ages.rate)
        decide_by_shape(finding, ages, BASIS_AGES);
}

/* Ages can mislead where blocks are replaced, and even a few snapshots can correct them. */
static void check_by_trend(const struct history *history, struct finding *finding)
{
    struct growth trend = history_trend(history);
    bool is_long = history->now - history->timeline->time[0] > LONGEST_GAP * history->now;
    if (finding->verdict == VERDICT_LEAK
            ? is_long && trend.rate_interval.high < MOST * finding->growth.rate
            : trend.shape == SHAPE_GROWING || trend.shape == SHAPE_WAVES)
        decide_by_trend(history, finding);
}

static bool has_enough_points(const struct history *history)
{
    const double *time = history->timeline->time;
    double length = history->now - time[0];
    for (size_t i = 1; i <= history->end; i++)
        if (time[i] - time[i - 1] > LONGEST_GAP * length)
            return false;
    return history->end + 1 >= LEAST_TREND_POINTS && length > LONGEST_GAP * history->now;
}

static void decide_by_growth(const struct history *history, struct finding *finding)
{
    if (history->end && (!history->width || has_enough_points(history))) {
        decide_by_trend(history, finding);
        if (finding->growth.shape == SHAPE_NOISY && history->frees && history->width)
            confirm_by_ages(history, finding);
    } else if (history->width) {
        decide_by_ages(history, finding);
        if (history->end && history->frees)
            check_by_trend(history, finding);
    } else if (history->bytes && history->timeline->series->points.count == 1) {
        decide(finding, VERDICT_UNSURE, BASIS_NO_AGES);
    } else {
        decide(finding, finding->is_torn_down ? VERDICT_TRANSIENT : VERDICT_STEADY, BASIS_TREND);
    }
}

/* The last snapshot may show a block or two of a line that frees all it takes. */
static bool is_caught_at_work(const struct history *history)
{
    return history->width && history->bytes < FLEETING_SHARE * history->freed &&
           history_share_before(history, (1 - RECENT_SHARE) * history->now) == 0;
}

/* The ages of what a forked child inherits tell of its parent's growth, not its own. */
static bool is_inherited(const struct history *history, const struct finding *finding)
{
    return finding->basis != BASIS_TREND && history->width &&
           history_share_before(history, history->timeline->series->last.forked) > MOST;
}

/* For a line that does not grow: says what it does instead. */
static void describe_bounded(const struct history *history, struct finding *finding)
{
    double heap_peak = (double)history->timeline->series->last.peak.bytes;
    bool keeps_nothing = history->mean < FLEETING_SHARE * history->allocated_bytes ||
                         (!history->bytes && !history->top);
    bool empties = keeps_nothing || !history->bytes || finding->verdict == VERDICT_TRANSIENT;
    if (history->peak_bytes > fmax(history->top / MOST, PEAK_SHARE * heap_peak))
        decide(finding, VERDICT_TRANSIENT, BASIS_SPIKE);
    else if (empties && history->short_lived_objects > MOST * history->allocated_objects)
        decide(finding, VERDICT_TRANSIENT, BASIS_SHORT_LIVED);
    else if (keeps_nothing && (!history->bytes || finding->verdict == VERDICT_TRANSIENT))
        decide(finding, VERDICT_TRANSIENT, BASIS_NOT_KEPT);
    else if (empties && !keeps_nothing)
        finding->verdict = VERDICT_TRANSIENT;
    else if (history->width &&
             history_share_before(history, RECENT_SHARE * history->now) > NEARLY_ALL)
        finding->basis = BASIS_START_UP;
    else if (history->width && history->freed > MOST * history->bytes)
        finding->basis = BASIS_TURNOVER;
}

/* Between the last snapshot and the exit, only the peak tells what happened. */
static void consider_peak(const struct history *history, struct finding *finding)
{
    const struct series *series = history->timeline->series;
    double end = series->last.elapsed, peak_time = series->last.peak.elapsed;
    size_t count = series->points.count;
    if (!series->has_peak || !series_ends_at_exit(series))
        return;
    double expected = finding->growth.rate * (peak_time - history->now);
    bool grew_on = peak_time > (history->now + end) / 2 &&
                   history->peak_bytes - history->bytes > MOST * expected;
    if (finding->verdict == VERDICT_LEAK && end - history->now > LONGEST_GAP * end && !grew_on)
        decide(finding, VERDICT_UNSURE, BASIS_UNSEEN_END);
    bool is_unseen = count < 2 || history->timeline->time[count - 2] < MOST * end;
    if (finding->basis == BASIS_SPIKE && is_unseen && end - peak_time < LONGEST_GAP * end &&
        history->peak_bytes > LEAST_SUSPECT_BYTES &&
        (history->long_lived_objects > 0 || !history->short_lived_objects))
        decide(finding, VERDICT_UNSURE, BASIS_FREED_AT_EXIT);
}

static void consider_threads(const struct series *series, struct finding *finding)
{
    double threads = 0, bytes = 0;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        if (series->paths.list.items[finding->sites.items[i]].kind == KIND_THREAD) {
            threads += (double)site->live_objects;
            bytes += (double)site->live_bytes;
        }
    }
    if (threads && (finding->verdict == VERDICT_LEAK ||
                    (threads >= LEAST_UNJOINED && series_ends_at_exit(series)))) {
        decide(finding, VERDICT_LEAK, BASIS_UNJOINED);
        finding->live_objects = threads;
        finding->growth.bytes = fmax(finding->growth.bytes, bytes);
    }
}

struct finding verdict_of(const struct timeline *timeline, const uint32_t *sites, size_t count)
{
    const struct series *series = timeline->series;
    struct history history = history_of(timeline, sites, count);
    struct finding finding = {
        .path_count = count,
        .point = history.end,
        .last_point = history.end,
        .live_bytes = history.bytes,
        .live_objects = history.objects,
        .top_bytes = history.top,
        .usual_age = history.width ? history_usual_age(&history) : 0,
        .allocated_bytes = history.allocated_bytes,
        .allocated_objects = history.allocated_objects,
        .short_lived_objects = history.short_lived_objects,
        .peak_bytes = history.peak_bytes,
        .frees = history.frees,
        .is_resized = history_is_resized(&history),
        .is_torn_down = history.live[series->points.count - 1] < MOST * history.bytes,
        .resident_share = NAN,
    };
    vector_append(&finding.sites, sites, count);
    decide_by_growth(&history, &finding);
    if (finding.verdict == VERDICT_UNSURE && is_caught_at_work(&history))
        decide_by_shape(&finding, (struct growth){.shape = SHAPE_WAVES}, BASIS_TREND);
    if (finding.verdict >= VERDICT_STEADY)
        describe_bounded(&history, &finding);
    consider_peak(&history, &finding);
    if (finding.verdict <= VERDICT_UNSURE &&
        (is_inherited(&history, &finding) || python_habits_is_import(series, &finding)))
        decide_by_shape(&finding, (struct growth){.shape = SHAPE_FLAT}, BASIS_START_UP);
    consider_threads(series, &finding);
    if (finding.verdict == VERDICT_PLATEAU && series->last.drops.samples)
        decide(&finding, VERDICT_UNSURE, BASIS_DROPS);
    finding.is_coarse = finding.growth.bytes > 0 &&
                        FINE_SAMPLES * history.variance[history.end] > pow(finding.growth.bytes, 2);
    history_free(&history);
    return finding;
}
