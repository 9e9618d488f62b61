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
#define LATE_START 0.25     /* Of the run: later than any start-up. */
enum { SOLID_SAMPLES = 16, LEAST_URGENT_BYTES = 1 << 20 };

/* A site while it is being sorted into findings. */
struct entry {
    uint64_t line; /* Equal for the sites that may form one finding. */
    uint32_t site;
    const struct suppression *suppression;
    double bytes, variance; /* Before the teardown. */
    double weight;          /* The heaviest site of a line is the one that is shown. */
};

static int by_line(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return COMPARE(a->line, b->line) ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->site, b->site);
}

static struct entry entry_of(const struct timeline *timeline, uint32_t site,
                             const struct suppression *suppression)
{
    const struct series *series = timeline->series;
    const struct path *path = &series->paths.list.items[site];
    const struct series_site *details = &series->sites.items[site];
    struct entry entry = {.site = site, .suppression = suppression};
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
    const struct suppression **given =
        suppressions_match(suppressions ?: &(struct suppressions){0}, &series->paths);
    const struct suppression **built_in =
        suppressions_match(&series->lost_suppressions, &series->paths);
    struct entry *entries = memory_zeroed(series->sites.count, sizeof(*entries));
    for (uint32_t i = 0; i < series->sites.count; i++) {
        const struct series_lost *lost = &series->sites.items[i].lost;
        bool has_lost = lost->bytes || lost->probable_bytes;
        entries[i] = entry_of(timeline, i, given[i] ?: has_lost ? built_in[i] : NULL);
    }
    free((void *)given);
    free((void *)built_in);
    qsort(entries, series->sites.count, sizeof(*entries), by_line);
    return entries;
}

/* Whether the first `count` sites began only after the others had peaked, and so replace them. That
 * happens when a JIT compiler recompiles the caller of memory that a collector frees in waves. */
static bool are_successors(const struct timeline *timeline, const uint32_t *sites, size_t count,
                           size_t all)
{
    struct history own = history_of(timeline, sites, count),
                   others = history_of(timeline, sites + count, all - count);
    size_t first = 0;
    while (first < own.end && own.live[first] <= LARGE_SHARE * own.bytes)
        first++;
    double before = 0;
    for (size_t i = 0; i <= first; i++)
        before = fmax(before, others.live[i]);
    bool is_so = before >= others.top && before - others.bytes > VERDICT_WAVE_SHARE * own.bytes &&
                 (double)first > LATE_START * (double)own.end;
    history_free(&own);
    history_free(&others);
    return is_so;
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
    bool is_hidden = leaking && leaking < whole->path_count &&
                     whole->growth.rate_interval.high > rate / 2 &&
                     !are_successors(timeline, sites, leaking, whole->path_count);
    return is_hidden ? leaking : 0;
}

static bool begins_with(const struct path *path, const struct path *start)
{
    return path->depth >= start->depth && path->kind == start->kind &&
           memcmp(path->frames, start->frames, start->depth * sizeof(*start->frames)) == 0;
}

/* Once the site table is full, a line's new blocks go to a shortened stack. That then grows as the
 * whole stacks lose their old blocks, even if the line holds no more than before. */
static void consider_shortened(const struct timeline *timeline, struct finding *finding)
{
    const struct paths *paths = &timeline->series->paths;
    const struct path *shortened = &paths->list.items[*finding->sites.items];
    if (shortened->cut != CUT_TABLE || finding->verdict != VERDICT_LEAK)
        return;
    VECTOR(uint32_t) sites = {0};
    for (uint32_t i = 0; i < paths->list.count; i++)
        if (begins_with(&paths->list.items[i], shortened))
            vector_push(&sites, i);
    struct finding all = verdict_of(timeline, sites.items, sites.count);
    double others_top = 0, others_now = 0;
    double *live = memory_zeroed(2 * timeline->series->points.count, sizeof(*live));
    double *own = live + timeline->series->points.count;
    finding_history(timeline->series, &all, live);
    series_add_history(timeline->series, *finding->sites.items, own, NULL);
    for (size_t i = 0; i <= finding->point; i++) {
        others_now = live[i] - own[i];
        others_top = fmax(others_top, others_now);
    }
    if (all.verdict != VERDICT_LEAK &&
        others_top - others_now > VERDICT_WAVE_SHARE * own[finding->point]) {
        finding->verdict = VERDICT_UNSURE;
        finding->basis = BASIS_SHORTENED;
    }
    free(live);
    finding_free(&all);
    vector_free(&sites);
}

struct builder {
    struct timeline timeline;
    struct lost_totals lost;
    struct leaks *leaks;
};

static void add_finding(const struct builder *builder, struct finding finding,
                        const struct suppression *suppression)
{
    struct leaks *leaks = builder->leaks;
    struct finding rest, probable;
    size_t first = leaks->findings.count;
    if (lost_split_probable(builder->timeline.series, &finding, &probable))
        vector_push(&leaks->findings, probable);
    consider_shortened(&builder->timeline, &finding);
    if (lost_apply(builder->timeline.series, builder->lost, &finding, &rest,
                   &leaks->unplaced_bytes))
        vector_push(&leaks->findings, rest);
    if (probable.path_count && !finding.live_bytes && !finding.lost_bytes)
        finding_free(&finding);
    else
        vector_push(&leaks->findings, finding);
    for (size_t i = first; suppression && i < leaks->findings.count; i++) {
        struct finding *added = &leaks->findings.items[i];
        if (!suppression->source || added->lost_bytes || added->probable_bytes) {
            added->suppression = suppression->written;
            added->suppression_source = suppression->source;
        }
    }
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

/* Many an installed tool loses a little once. */
static bool is_minor(const struct series *series, const struct finding *finding)
{
    return finding->reach == REACH_LOST && !finding->is_dropped_at_exit &&
           finding->growth.shape != SHAPE_GROWING && finding->growth.bytes < LEAST_URGENT_BYTES &&
           !series->sites.items[*finding->sites.items].is_own;
}

/* Runtimes and large libraries go on warming up, a little at a time, for longer than most runs. */
static bool is_slight(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding)
{
    uint32_t site = *finding->sites.items;
    return !series->sites.items[site].is_own && series_blamed_frame(series, site)->module &&
           finding->growth.bytes <
               fmin(LEAST_URGENT_BYTES,
                    NOTABLE_SHARE * (double)series->points.items[leaks->point].live_bytes);
}

/* Applies what depends on the run as a whole, and on the options. */
static void settle_findings(const struct series *series, struct leaks *leaks)
{
    size_t kept = 0;
    for (size_t i = 0; i < leaks->findings.count; i++) {
        struct finding *finding = &leaks->findings.items[i];
        bool only_grows = finding->verdict == VERDICT_LEAK && finding->basis != BASIS_LOST &&
                          finding->basis != BASIS_UNJOINED;
        if (only_grows && leaks->program == PROGRAM_JOB) {
            finding->verdict = VERDICT_GROWING;
        } else if (only_grows && is_slight(series, leaks, finding)) {
            finding->verdict = VERDICT_UNSURE;
            finding->basis = BASIS_SLIGHT;
        }
        finding->is_minor = is_minor(series, finding);
        /* The scan's count is exact, and a line's is an estimate. */
        if (series->last.scan.lost_blocks)
            finding->lost_objects =
                fmin(finding->lost_objects, (double)series->last.scan.lost_blocks);
        if (leaks->only_lost && finding->reach != REACH_LOST && !finding->probable_bytes)
            finding_free(finding);
        else
            leaks->findings.items[kept++] = *finding;
    }
    leaks->findings.count = kept;
    vector_sort(&leaks->findings, finding_compare);
}

static void add_up(const struct series *series, struct leaks *leaks)
{
    for (size_t i = 0; i < leaks->findings.count && !leaks->findings.items[i].suppression; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        leaks->counts[finding->verdict]++;
        leaks->leaked_bytes += finding->verdict == VERDICT_LEAK ? finding->growth.bytes : 0;
        leaks->growing_bytes += finding->verdict == VERDICT_GROWING ? finding->growth.bytes : 0;
        leaks->urgent_bytes += finding_is_urgent(finding) ? finding->growth.bytes : 0;
        leaks->probable_bytes += finding->probable_bytes;
        if (finding->verdict != VERDICT_UNSURE || finding->probable_bytes)
            continue;
        if ((finding->growth.shape == SHAPE_NOISY && finding->growth.is_certain) ||
            finding->basis == BASIS_WAVE || finding->basis == BASIS_DOUBLING ||
            finding->basis == BASIS_SLIGHT || finding->basis == BASIS_SHORTENED)
            leaks->doubtful_bytes += finding->growth.bytes;
        if (leaks_is_notable(series, leaks, finding))
            *(finding->is_coarse ? &leaks->needs_samples : &leaks->needs_time) = true;
    }
}

/* The scan counts every such block, also where no site has a sample of one. */
static void add_unplaced_probable(const struct series *series, struct leaks *leaks)
{
    for (size_t i = 0; i < series->sites.count; i++)
        if (series->sites.items[i].lost.probable_bytes)
            return;
    leaks->probable_bytes = (double)series->last.scan.probably_bytes;
}

/* An exit may free a leak and leave most of the heap alone, so that the sum shows no teardown. */
static size_t point_before_teardown(const struct leaks *leaks)
{
    size_t point = leaks->point;
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        bool grows = finding->verdict == VERDICT_LEAK || finding->verdict == VERDICT_GROWING;
        if (grows && finding->is_torn_down && !finding->suppression && finding->point < point)
            point = finding->point;
    }
    return point;
}

void leaks_analyze(const struct series *series, struct leaks_options options, struct leaks *leaks)
{
    struct builder builder = {timeline_of(series), lost_totals_of(series), leaks};
    *leaks = (struct leaks){.point = builder.timeline.end,
                            .program = program_kind_of(series),
                            .only_lost = options.only_lost,
                            .unplaced_bytes = builder.lost.error,
                            .sample_weight = timeline_sample_weight(&builder.timeline)};
    bool shows_growth = series->points.count > 1 || series->last.birth_width;
    leaks->smallest_seen = shows_growth && !snapshot_lacks_blocks(&series->last)
                               ? growth_least_seen(leaks->sample_weight)
                               : NAN;

    struct entry *entries = list_entries(&builder.timeline, options.suppressions);
    for (size_t first = 0, end = 0; first < series->sites.count; first = end) {
        while (end < series->sites.count && entries[end].line == entries[first].line)
            end++;
        add_line(&builder, entries + first, end - first);
    }
    free(entries);
    leaks->unplaced_bytes = fmax(0, round(leaks->unplaced_bytes));
    if (python_habits_explain_loss(series, NULL, leaks->unplaced_bytes) || series->ignores_losses)
        leaks->unplaced_bytes = 0;
    leaks->findings.count =
        members_fold(series, leaks->findings.items, leaks->findings.count, !options.only_lost);
    older_blocks_weigh(series, leaks->findings.items, leaks->findings.count);
    settle_findings(series, leaks);
    leaks->point = point_before_teardown(leaks);
    leaks->resident = resident_explain(series, leaks->point);
    add_up(series, leaks);
    add_unplaced_probable(series, leaks);
    timeline_free(&builder.timeline);
}

bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding)
{
    const struct series_point *point = &series->points.items[leaks->point];
    if (finding->verdict == VERDICT_LEAK || finding->probable_bytes)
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
    return leaks->urgent_bytes || leaks->unplaced_bytes ||
           leaks->leaked_bytes >= LEAST_URGENT_BYTES || snapshot_lacks_blocks(&series->last) ||
           leaks->resident.cause > RESIDENT_TRACKED;
}

/* A fork that came and went must not pass for larger than its parent. */
static int64_t size_of_run(const struct series *series, const struct leaks *leaks)
{
    return series->points.items[leaks->point].live_bytes / (series_is_brief_fork(series) ? 2 : 1);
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
        ?: COMPARE(size_of_run(&series[b], &leaks[b]), size_of_run(&series[a], &leaks[a]))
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
