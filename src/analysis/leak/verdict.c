#include "analysis/leak/verdict.h"

#include <math.h>

#include "util/intern.h"
#include "util/readable.h"

#define BYTES(value) readable_bytes(value).text

PRINTF_LIKE(3)
static void decide(const struct case_file *file, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    file->finding->verdict = verdict;
    file->finding->evidence = intern(text);
    free(text);
}

static const char *moment(const struct case_file *file, double time)
{
    if (file->judge->series->clock == SERIES_ORDER)
        return intern_format("snapshot %.0f", time + 1);
    return intern(readable_seconds(time).text);
}

static void decide_bounded(const struct case_file *file, bool has_waves)
{
    const struct finding *finding = file->finding;
    bool is_brief = file->mean < 0.002 * finding->allocated_bytes && file->top < 0.01 * file->freed;
    double short_share = finding->short_lived_objects / fmax(1, finding->allocated_objects);
    if (finding->peak_bytes >
        fmax(2 * file->top, 0.1 * (double)file->judge->series->last.peak.bytes))
        decide(file, VERDICT_TRANSIENT, "Held %s at the heap's peak, which no snapshot saw.",
               BYTES(finding->peak_bytes));
    else if (short_share > 0.5 && (is_brief || has_waves || !file->live))
        decide(file, VERDICT_TRANSIENT, "Allocated %s in %s blocks, and freed %.0f%% within 1 ms.",
               BYTES(finding->allocated_bytes), readable_count(finding->allocated_objects).text,
               fmin(100, 100 * short_share));
    else if (!is_brief && (has_waves || (!file->live && finding->peak_bytes)))
        decide(file, VERDICT_TRANSIENT, "Fills and empties: it held up to %s, and gave it back.",
               BYTES(fmax(file->top, finding->peak_bytes)));
    else if (is_brief || !file->live)
        decide(file, VERDICT_TRANSIENT, "Allocated %s and kept %s.",
               BYTES(finding->allocated_bytes), file->live ? "next to nothing" : "none of it");
    else if (file->width && case_share_before(&file->trend, file->now / 4) > 0.9)
        decide(file, VERDICT_STEADY, "Allocated at the start, and has not grown since.");
    else if (file->width && file->freed > 0.5 * file->live)
        decide(file, VERDICT_STEADY, "Replaces its blocks: most are younger than %s.",
               readable_seconds(case_recent_share(file) * file->now).text);
    else
        decide(file, VERDICT_STEADY, "Stays near %s.", BYTES(file->live));
}

static void set_rate(const struct case_file *file, const struct growth *growth,
                     const struct curve *curve)
{
    struct finding *finding = file->finding;
    finding->rate = growth->rate;
    finding->rate_low = growth->rate_interval.low;
    finding->rate_high = growth->rate_interval.high;
    size_t last = curve->count - 1;
    double since = curve->time[growth->first];
    finding->growth_bytes = growth->rate * (curve->time[last] - since);
    if (growth->shape == SHAPE_LEVELLED || growth->shape == SHAPE_FADING)
        finding->growth_bytes = curve->bytes[last] - curve->bytes[0];
    /* It leaked before the stretch too, as far as there were blocks to leak. */
    if (growth->shape == SHAPE_GROWING && !growth->late)
        finding->growth_bytes += fmin(curve->bytes[growth->first], growth->rate * since);
}

static void decide_unsure(const struct case_file *file, const struct growth *growth,
                          const struct curve *curve)
{
    double grown = file->finding->growth_bytes, since = curve->time[growth->first];
    double variance = curve->variance[curve->count - 1];
    bool is_coarse = variance > pow(grown / (growth->shape == SHAPE_NOISY ? 12 : 4), 2);
    bool matters = grown > 0.02 * (double)file->judge->series->points.items[file->end].live_bytes;
    file->judge->thin_in_samples |= matters && is_coarse;
    file->judge->thin_in_time |= matters && !is_coarse;
    if (growth->shape == SHAPE_SLOWING)
        decide(file, VERDICT_UNSURE, "Still grows, but ever more slowly: it may be a cache.");
    else if (is_coarse)
        decide(file, VERDICT_UNSURE, "Grew by about %s, but on too few samples to tell.",
               BYTES(grown));
    else if (growth->shape == SHAPE_NOISY)
        decide(file, VERDICT_UNSURE, "Grew by %s, but varies too much to tell.", BYTES(grown));
    else if (growth->late)
        decide(file, VERDICT_UNSURE, "Grew by %s after %s: too late in the run to tell.",
               BYTES(grown), moment(file, since));
    else
        decide(file, VERDICT_UNSURE, "Grew by %s, but in too few steps to tell.", BYTES(grown));
}

/* For every shape but SHAPE_GROWING, whose evidence depends on the curve's kind. */
static void decide_by_shape(const struct case_file *file, const struct growth *growth,
                            const struct curve *curve)
{
    if (growth->shape == SHAPE_FLAT || growth->shape == SHAPE_WAVES) {
        decide_bounded(file, growth->shape == SHAPE_WAVES);
    } else if (growth->shape == SHAPE_LEVELLED) {
        size_t level = 0, last = curve->count - 1;
        double noise = curve->frees ? sqrt(curve->variance[last]) : 0;
        while (level < last && curve->bytes[level] < 0.97 * curve->bytes[last] - noise)
            level++;
        decide(file, VERDICT_PLATEAU, "Grew to %s by %s, and has stayed there.",
               BYTES(curve->bytes[last]), moment(file, curve->time[level]));
    } else if (growth->shape == SHAPE_FADING) {
        decide(file, VERDICT_PLATEAU, "Grew to %s ever more slowly, and is levelling off.",
               BYTES(file->live));
    } else if (growth->shape == SHAPE_TINY) {
        decide(file, VERDICT_STEADY, "Grew by only %s.",
               BYTES(fmax(0, file->finding->growth_bytes)));
    } else {
        decide_unsure(file, growth, curve);
    }
}

static const char *corroboration(const struct case_file *file)
{
    if (case_is_resized(file))
        return ", by reallocating larger blocks";
    if (file->judge->series->has_allocated && !file->trend.frees && !case_is_torn_down(file))
        return file->width && case_share_before(&file->trend, file->now / 4) > 0.1
                   ? ", holds blocks of every age, and frees none"
                   : ", and frees nothing";
    return file->width && case_recent_share(file) > 0.6 ? ", and holds blocks of every age" : "";
}

static void decide_by_trend(const struct case_file *file, const struct growth *growth)
{
    const struct curve *trend = &file->trend;
    struct finding *finding = file->finding;
    size_t last = trend->count - 1;
    double since = trend->time[growth->first];
    finding->first_point = growth->first;
    finding->last_point = last;
    set_rate(file, growth, trend);
    if (growth->shape != SHAPE_GROWING) {
        decide_by_shape(file, growth, trend);
        return;
    }
    /* Snapshots that keep step with a buffer's rhythm can make it seem to rise. */
    if (file->width && file->freed > 2 * file->live && !case_is_resized(file) &&
        case_recent_share(file) < fmin(0.3, 0.6 * (1 - since / file->now))) {
        decide(file, VERDICT_UNSURE, "Grows, but holds only recent blocks: a backlog, or a cache.");
        return;
    }
    const char *manner = growth->doubles     ? "Kept doubling"
                         : growth->in_bursts ? "Grew in bursts"
                                             : "Grew";
    decide(file, VERDICT_LEAK, "%s %s%s%s%s.", manner,
           growth->late ? intern_format("from %s on", moment(file, since))
                        : intern_format("through %zu snapshots", last + 1),
           last < file->end ? " until the program went idle" : "", corroboration(file),
           case_is_torn_down(file) ? "; only the exit freed it" : "");
}

/* Where blocks get freed, the survivors grow in number towards the present even in a cache. */
static bool decide_by_turnover(const struct case_file *file)
{
    if (file->freed < 0.05 * file->live)
        return false;
    double oldest = case_share_before(&file->trend, file->now / 3);
    double middle = case_share_before(&file->trend, 2 * file->now / 3) - oldest;
    /* The newest blocks may be in use, whatever happens to the rest. */
    double recent = (case_share_before(&file->trend, 0.87 * file->now) - oldest - middle) / 0.2 / 3;
    double samples = pow(file->live, 2) / fmax(1, file->judge->variance[file->end]);
    double leeway = fmin(0.15, 1.5 / sqrt(samples));
    if (oldest > (0.7 - 2 * leeway) * middle && oldest + middle > (1.3 - 2 * leeway) * recent &&
        oldest * samples >= 3)
        return false;
    bool matters = file->live > 65536;
    if (matters && case_is_resized(file) && case_recent_share(file) < 0.6) {
        decide(file, VERDICT_UNSURE, "Was recently reallocated larger, and may keep growing.");
        file->judge->thin_in_time = true;
    } else if (matters && file->freed < 0.5 * file->live && oldest < 0.5) {
        decide(file, VERDICT_UNSURE, "Holds mostly recent blocks: a cache, or a late leak.");
        file->judge->thin_in_time = true;
    } else {
        decide_bounded(file, false);
    }
    return true;
}

static void decide_by_ages(const struct case_file *file)
{
    enum { MOST = SNAPSHOT_BIRTH_BUCKETS + 2 };
    double time[MOST] = {0}, bytes[MOST] = {0}, variance[MOST] = {0};
    double per_byte = file->live ? file->judge->variance[file->end] / file->live : 0;
    size_t count = 1;
    for (; count < MOST && time[count - 1] < file->now; count++) {
        /* A last bucket that is a sliver joins the one before. */
        double edge = (double)count * file->width;
        bool is_last = count == MOST - 1 || edge > file->now - file->width / 2;
        time[count] = is_last ? file->now : edge;
        bytes[count] =
            is_last ? file->live : fmin(file->live, bytes[count - 1] + file->births[count - 1]);
        variance[count] = bytes[count] * per_byte;
    }
    struct curve curve = {.time = time, .bytes = bytes, .variance = variance, .count = count};
    struct growth growth = growth_of(&curve, file->judge->scratch);
    struct finding *finding = file->finding;
    finding->by_ages = true;
    finding->last_point = file->end;
    if (!file->live)
        decide_bounded(file, false);
    if (!file->live || decide_by_turnover(file))
        return;
    set_rate(file, &growth, &curve);
    if (growth.shape != SHAPE_GROWING)
        decide_by_shape(file, &growth, &curve);
    else if (growth.late)
        decide(file, VERDICT_LEAK, "Has kept blocks from %s on, at an even pace.",
               moment(file, time[growth.first]));
    else
        decide(file, VERDICT_LEAK, "Holds blocks of every age, up to %s%s.",
               readable_seconds(file->now).text, file->trend.frees ? "" : ", and frees none");
}

static bool is_well_covered(const struct curve *trend)
{
    size_t last = trend->count - 1;
    double length = trend->time[last] - trend->time[0];
    for (size_t i = 1; i <= last; i++)
        if (trend->time[i] - trend->time[i - 1] > 0.3 * length)
            return false;
    return last >= 4 && length > trend->time[last] / 3;
}

/* With few snapshots the ages tell more, but the trend may still overrule them. */
static void decide_by_both(const struct case_file *file, const struct growth *growth)
{
    struct finding *finding = file->finding, blank = *finding;
    decide_by_ages(file);
    const struct curve *trend = &file->trend;
    size_t last = trend->count - 1;
    if (!last)
        return;
    bool stood_still = trend->bytes[last] <= trend->bytes[0] &&
                       trend->time[last] - trend->time[0] > trend->time[last] / 4;
    bool is_bounded = finding->verdict >= VERDICT_STEADY && case_recent_share(file) < 0.75;
    bool overrules =
        finding->verdict < VERDICT_PLATEAU
            ? stood_still || (growth->shape == SHAPE_GROWING && finding->verdict == VERDICT_UNSURE)
            : (is_bounded && (growth->shape == SHAPE_GROWING ||
                              (growth->shape == SHAPE_FEW && case_is_resized(file)))) ||
                  growth->shape == SHAPE_WAVES;
    if (overrules) {
        *finding = blank;
        decide_by_trend(file, growth);
    }
}

/* Between the last snapshot and the exit, only the peak tells what happened. */
static void consider_peak(const struct case_file *file)
{
    const struct series *series = file->judge->series;
    struct finding *finding = file->finding;
    double end = series->last.elapsed, peak_time = series->last.peak.elapsed;
    if (!series->has_peak || !series_ends_at_exit(series))
        return;
    bool grew_on = peak_time > file->now + (end - file->now) / 2 &&
                   finding->peak_bytes - file->live > finding->rate * (peak_time - file->now) / 2;
    if (finding->verdict == VERDICT_LEAK && file->now < 0.7 * end && !grew_on) {
        decide(file, VERDICT_UNSURE, "Grew until %s, but no snapshot shows the rest of the run.",
               moment(file, file->now));
        file->judge->thin_in_time = true;
    }
    bool is_unseen =
        series->points.count < 2 || file->judge->time[series->points.count - 2] < end / 2;
    if (finding->verdict > VERDICT_UNSURE && is_unseen && peak_time > 0.7 * end &&
        finding->peak_bytes > fmax(2 * file->top, 0.05 * (double)series->last.peak.bytes) &&
        finding->peak_bytes > 65536 &&
        (file->long_lived_objects > 0 || !finding->short_lived_objects)) {
        decide(file, VERDICT_UNSURE,
               "Held %s at the peak, just before the exit freed it; it may have grown all along.",
               BYTES(finding->peak_bytes));
        file->judge->thin_in_time = true;
    }
}

void verdict_reach(struct judge *judge, struct finding *finding)
{
    *finding = (struct finding){.sites = finding->sites, .site_count = finding->site_count};
    struct case_file file = {.judge = judge, .finding = finding};
    case_gather(&file);
    finding->point = finding->last_point = file.end;
    finding->live_bytes = file.live;
    struct growth growth = {0};
    if (file.trend.count > 1)
        growth = growth_of(&file.trend, judge->scratch);
    if (file.width && !is_well_covered(&file.trend)) {
        decide_by_both(&file, &growth);
    } else if (file.trend.count > 1) {
        decide_by_trend(&file, &growth);
    } else if (file.live && judge->series->points.count == 1) {
        decide(&file, VERDICT_UNSURE, "One profile without ages cannot show growth.");
        judge->thin_in_time = true;
    } else {
        decide_bounded(&file, case_is_torn_down(&file));
    }
    consider_peak(&file);
}
