#include "analysis/leak/leaks.h"

#include <math.h>

#include "analysis/leak/history.h"
#include "analysis/leak/lost.h"
#include "analysis/leak/members.h"
#include "analysis/leak/older_blocks.h"
#include "analysis/leak/python_habits.h"
#include "analysis/leak/verdict.h"
#include "util/map.h"

#define NOTABLE_SHARE 0.005 /* Of the heap, or of all that was allocated. */
#define LARGE_SHARE 0.05    /* Of a line, or of the peak. */
enum { SOLID_SAMPLES = 16, LEAST_URGENT_BYTES = 1 << 20 };

/* A site while it is being sorted into findings. */
struct entry {
    uint64_t line; /* Equal for the sites that may form one finding. */
    uint32_t site;
    const char *suppression;
    double bytes, variance; /* Before the teardown. */
    double weight;          /* The heaviest site of a line is the one that is shown. */
};

static int by_line(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return COMPARE(a->line, b->line) ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->site, b->site);
}

static struct entry entry_of(const struct timeline *timeline, uint32_t site,
                             const char *const *suppression_of_frame)
{
    const struct series *series = timeline->series;
    const struct path *path = &series->paths.list.items[site];
    const struct series_site *details = &series->sites.items[site];
    struct entry entry = {.site = site};
    for (size_t i = 0; i < path->depth && !entry.suppression; i++)
        entry.suppression = suppression_of_frame[path->frames[i]];
    /* A thread's stack goes with what libc allocates for the thread. */
    uint64_t frame = path->frames[details->blamed],
             kind = path->kind == KIND_THREAD ? KIND_MALLOC : path->kind;
    entry.line = map_hash(frame * KIND_COUNT + kind) ^ (uintptr_t)entry.suppression;

    struct history history = history_of(timeline, &site, 1);
    entry.bytes = history.bytes;
    entry.variance = history.variance[history.end];
    double late_gain = fmax(0, history.bytes - history.live[history.end / 2]);
    entry.weight = (details->lost.bytes + late_gain) / LARGE_SHARE +
                   fmax(history.top, history.peak_bytes) + log1p(history.allocated_bytes);
    history_free(&history);
    return entry;
}

static struct entry *list_entries(const struct timeline *timeline,
                                  const struct suppressions *suppressions)
{
    const struct series *series = timeline->series;
    const struct frame_list *frames = &series->paths.frames;
    const char **suppression_of_frame = (const char **)memory_zeroed(frames->count, sizeof(char *));
    for (size_t i = 0; suppressions && i < frames->count; i++)
        suppression_of_frame[i] = suppressions_match(suppressions, &frames->items[i]);
    struct entry *entries = memory_zeroed(series->sites.count, sizeof(*entries));
    for (uint32_t i = 0; i < series->sites.count; i++)
        entries[i] = entry_of(timeline, i, suppression_of_frame);
    free((void *)suppression_of_frame);
    qsort(entries, series->sites.count, sizeof(*entries), by_line);
    return entries;
}

/* One caller's cache can hide another's leak in the line's sum. Moves the sites that leak by
 * themselves to the front, and returns how many they are. Small sites are not tried: picking those
 * that happened to grow would make a leak of noise. */
static size_t find_hidden_leak(const struct timeline *timeline, const struct finding *whole,
                               const struct entry *entries, uint32_t *sites)
{
    size_t leaking = 0;
    double rate = 0;
    for (size_t i = 0; i < whole->path_count; i++) {
        if (entries[i].bytes <= NOTABLE_SHARE * whole->live_bytes ||
            pow(entries[i].bytes, 2) < SOLID_SAMPLES * entries[i].variance)
            continue;
        struct finding alone = verdict_of(timeline, &entries[i].site, 1);
        if (alone.verdict == VERDICT_LEAK) {
            rate += alone.growth.rate;
            sites[i] = sites[leaking];
            sites[leaking++] = entries[i].site;
        }
        finding_free(&alone);
    }
    /* If the sum does not follow, one caller's blocks only replace another's. */
    return whole->growth.rate_interval.high > rate / 2 && leaking < whole->path_count ? leaking : 0;
}

struct builder {
    struct timeline timeline;
    struct lost_totals lost;
    struct leaks *leaks;
};

static void add_finding(const struct builder *builder, struct finding finding,
                        const char *suppression)
{
    struct leaks *leaks = builder->leaks;
    struct finding rest;
    finding.suppression = suppression;
    if (lost_apply(builder->timeline.series, builder->lost, &finding, &rest,
                   &leaks->unplaced_bytes))
        vector_push(&leaks->findings, rest);
    vector_push(&leaks->findings, finding);
}

static void add_line(const struct builder *builder, const struct entry *entries, size_t count)
{
    const struct timeline *timeline = &builder->timeline;
    uint32_t *sites = memory_zeroed(count, sizeof(*sites));
    bool has_lost = false;
    for (size_t i = 0; i < count; i++) {
        sites[i] = entries[i].site;
        has_lost |= timeline->series->sites.items[sites[i]].lost.bytes > 0;
    }
    struct finding whole = verdict_of(timeline, sites, count);
    size_t leaking = count > 1 && whole.verdict != VERDICT_LEAK && !has_lost
                         ? find_hidden_leak(timeline, &whole, entries, sites)
                         : 0;
    if (leaking) {
        finding_free(&whole);
        add_finding(builder, verdict_of(timeline, sites, leaking), entries->suppression);
        whole = verdict_of(timeline, sites + leaking, count - leaking);
    }
    add_finding(builder, whole, entries->suppression);
    free(sites);
}

/* Applies what depends on the run as a whole, and on the options. */
static void settle_findings(struct leaks *leaks)
{
    size_t kept = 0;
    for (size_t i = 0; i < leaks->findings.count; i++) {
        struct finding *finding = &leaks->findings.items[i];
        if (finding->verdict == VERDICT_LEAK && leaks->program == PROGRAM_JOB &&
            finding->basis != BASIS_LOST && finding->basis != BASIS_UNJOINED)
            finding->verdict = VERDICT_GROWING;
        if (leaks->only_lost && finding->reach != REACH_LOST)
            finding_free(finding);
        else
            leaks->findings.items[kept++] = *finding;
    }
    leaks->findings.count = kept;
    vector_sort(&leaks->findings, finding_compare);
}

/* Many an installed tool loses a little once, or drops its heap at exit. */
static bool is_urgent(const struct series *series, const struct finding *finding)
{
    return finding->verdict == VERDICT_LEAK && !finding->is_dropped_at_exit &&
           (finding->growth.shape == SHAPE_GROWING || finding->growth.bytes >= LEAST_URGENT_BYTES ||
            origin_of(series_blamed_frame(series, *finding->sites.items), NULL, NULL) ==
                ORIGIN_OWN);
}

static void add_up(const struct series *series, struct leaks *leaks)
{
    for (size_t i = 0; i < leaks->findings.count && !leaks->findings.items[i].suppression; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        leaks->counts[finding->verdict]++;
        leaks->leaked_bytes += finding->verdict == VERDICT_LEAK ? finding->growth.bytes : 0;
        leaks->growing_bytes += finding->verdict == VERDICT_GROWING ? finding->growth.bytes : 0;
        leaks->urgent_bytes += is_urgent(series, finding) ? finding->growth.bytes : 0;
        if (finding->verdict != VERDICT_UNSURE)
            continue;
        if (finding->growth.shape == SHAPE_NOISY && finding->growth.is_certain)
            leaks->doubtful_bytes += finding->growth.bytes;
        if (leaks_is_notable(series, leaks, finding))
            *(finding->is_coarse ? &leaks->needs_samples : &leaks->needs_time) = true;
    }
}

void leaks_analyze(const struct series *series, struct leaks_options options, struct leaks *leaks)
{
    struct builder builder = {timeline_of(series), lost_totals_of(series), leaks};
    *leaks = (struct leaks){.point = builder.timeline.end,
                            .program = program_kind_of(series),
                            .only_lost = options.only_lost,
                            .resident = resident_explain(series, builder.timeline.end),
                            .unplaced_bytes = builder.lost.error,
                            .sample_weight = timeline_sample_weight(&builder.timeline)};
    bool shows_growth = series->points.count > 1 || series->last.birth_width;
    leaks->smallest_seen =
        shows_growth && !snapshot_lacks_blocks(&series->last) ? growth_least_seen(leaks->sample_weight) : NAN;

    struct entry *entries = list_entries(&builder.timeline, options.suppressions);
    for (size_t first = 0, end = 0; first < series->sites.count; first = end) {
        while (end < series->sites.count && entries[end].line == entries[first].line)
            end++;
        add_line(&builder, entries + first, end - first);
    }
    free(entries);
    leaks->unplaced_bytes = fmax(0, round(leaks->unplaced_bytes));
    if (python_habits_explain_loss(series, NULL, leaks->unplaced_bytes))
        leaks->unplaced_bytes = 0;
    leaks->findings.count = members_fold(series, leaks->findings.items, leaks->findings.count);
    older_blocks_weigh(series, leaks->findings.items, leaks->findings.count);
    settle_findings(leaks);
    add_up(series, leaks);
    timeline_free(&builder.timeline);
}

bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding)
{
    const struct series_point *point = &series->points.items[leaks->point];
    if (finding->verdict == VERDICT_LEAK)
        return true;
    if (finding->verdict == VERDICT_TRANSIENT)
        return finding->allocated_bytes >= 2 * NOTABLE_SHARE * (double)point->allocated_bytes ||
               finding->peak_bytes > LARGE_SHARE * (double)series->last.peak.bytes;
    /* Mappings may reserve far more address space than there is memory in use. */
    int64_t whole = point->rss && point->rss < point->live_bytes ? point->rss : point->live_bytes;
    return fmax(finding_importance(finding),
                finding->verdict > VERDICT_UNSURE ? finding->live_bytes : 0) >=
           NOTABLE_SHARE * (double)whole;
}

bool leaks_has_news(const struct series *series, const struct leaks *leaks)
{
    return leaks->counts[VERDICT_LEAK] || leaks->unplaced_bytes || snapshot_lacks_blocks(&series->last) ||
           leaks->resident.cause > RESIDENT_TRACKED;
}

struct runs {
    const struct series *series;
    const struct leaks *leaks;
    bool news_first;
};

static int worst_run_first(const void *left, const void *right, void *context)
{
    const struct runs *runs = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    const struct series *series = runs->series;
    const struct leaks *leaks = runs->leaks;
    return COMPARE(leaks[b].urgent_bytes, leaks[a].urgent_bytes)
        ?: runs->news_first * COMPARE(leaks_has_news(&series[b], &leaks[b]), leaks_has_news(&series[a], &leaks[a]))
        ?: COMPARE(series[b].points.items[leaks[b].point].live_bytes, series[a].points.items[leaks[a].point].live_bytes)
        ?: COMPARE(a, b);
}

size_t *leaks_order_runs(const struct series *series, const struct leaks *leaks, size_t count)
{
    size_t *order = memory_zeroed(count, sizeof(*order));
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), worst_run_first, &(struct runs){series, leaks, false});
    if (count > 1)
        qsort_r(order + 1, count - 1, sizeof(*order), worst_run_first,
                &(struct runs){series, leaks, true});
    return order;
}

void leaks_free(struct leaks *leaks)
{
    for (size_t i = 0; i < leaks->findings.count; i++)
        finding_free(&leaks->findings.items[i]);
    vector_free(&leaks->findings);
}
