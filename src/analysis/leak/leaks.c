#include "analysis/leak/leaks.h"

#include <math.h>

#include "analysis/leak/suppressions.h"
#include "analysis/leak/verdict.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/readable.h"

const char *const leaks_verdict_names[VERDICT_COUNT] = {"leak", "unsure", "plateau", "steady",
                                                        "transient"};

void leaks_history(const struct series *series, const struct finding *finding, double *live)
{
    memset(live, 0, series->points.count * sizeof(*live));
    for (size_t i = 0; i < finding->site_count; i++)
        series_add_history(series, finding->sites[i], live, NULL);
}

static double hits_at(const struct series_point *point, size_t name)
{
    return name < point->progress_count ? (double)point->progress[name] : 0;
}

double leaks_per_progress(const struct series *series, const struct finding *finding, size_t name)
{
    const struct series_point *first = &series->points.items[finding->first_point];
    const struct series_point *last = &series->points.items[finding->last_point];
    double hits = hits_at(last, name) - (finding->by_ages ? 0 : hits_at(first, name));
    if (hits <= 0)
        return NAN;
    if (finding->by_ages)
        return finding->growth_bytes / hits;
    return finding->rate * (last->elapsed - first->elapsed) / hits;
}

/* A site while it is being sorted into findings. */
struct member {
    uint64_t line; /* Equal for the sites that may form one finding. */
    uint32_t site;
    enum verdict verdict;
    const char *suppression;
    double top, weight;
    bool is_solid; /* It has the samples to be judged alone. */
};

static int by_line(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return COMPARE(a->line, b->line) ?: COMPARE(a->site, b->site);
}

static int by_verdict(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return COMPARE(a->verdict, b->verdict)
               ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->site, b->site);
}

static const char *find_suppression(const struct series *series, uint32_t site,
                                    const char *const *suppression_of_frame)
{
    const struct path *path = &series->paths.list.items[site];
    for (size_t i = 0; i < path->depth; i++)
        if (suppression_of_frame[path->frames[i]])
            return suppression_of_frame[path->frames[i]];
    return NULL;
}

static struct member *list_members(const struct series *series,
                                   const struct suppressions *suppressions)
{
    const struct frame_list *frames = &series->paths.frames;
    const char **suppression_of_frame = (const char **)memory_zeroed(frames->count, sizeof(char *));
    for (size_t i = 0; suppressions && i < frames->count; i++)
        suppression_of_frame[i] = suppressions_match(suppressions, &frames->items[i]);
    struct member *members = memory_zeroed(series->sites.count, sizeof(*members));
    for (uint32_t i = 0; i < series->sites.count; i++) {
        const struct path *path = &series->paths.list.items[i];
        const char *suppression = find_suppression(series, i, suppression_of_frame);
        uint64_t frame = path->frames[series->sites.items[i].blamed];
        members[i] = (struct member){map_hash(frame << 8 | path->kind) ^ (uintptr_t)suppression, i,
                                     .suppression = suppression};
    }
    free((void *)suppression_of_frame);
    if (series->sites.count)
        qsort(members, series->sites.count, sizeof(*members), by_line);
    return members;
}

static void weigh(struct judge *judge, struct member *member)
{
    const struct series *series = judge->series;
    size_t count = series->points.count, top = 0;
    memset(judge->live, 0, count * sizeof(double));
    memset(judge->variance, 0, count * sizeof(double));
    series_add_history(series, member->site, judge->live, judge->variance);
    for (size_t i = 1; i < count; i++)
        top = judge->live[i] > judge->live[top] ? i : top;
    member->top = judge->live[top];
    member->is_solid = member->top * member->top > 16 * judge->variance[top];
    member->weight = member->top + (double)series->sites.items[member->site].allocated_bytes / 1e6;
}

static enum verdict try_sites(const struct judge *judge, const uint32_t *sites, size_t count)
{
    struct judge trial = *judge; /* What it finds thin may not be so in the end. */
    struct finding finding = {.sites = sites, .site_count = count};
    verdict_reach(&trial, &finding);
    return finding.verdict;
}

/* Gives the paths through one line their verdicts. The small ones are judged together: picking
 * those that happened to grow would make a leak of noise. */
static void sort_out(struct judge *judge, struct member *members, size_t count, uint32_t *room)
{
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        weigh(judge, &members[i]);
        total += members[i].top;
    }
    size_t small = 0;
    for (size_t i = 0; i < count; i++) {
        members[i].is_solid &= members[i].top > total / 20;
        if (members[i].is_solid)
            members[i].verdict = try_sites(judge, &members[i].site, 1);
        else
            room[small++] = members[i].site;
    }
    enum verdict rest = small ? try_sites(judge, room, small) : VERDICT_TRANSIENT;
    for (size_t i = 0; i < count; i++)
        members[i].verdict = members[i].is_solid ? members[i].verdict : rest;
    qsort(members, count, sizeof(*members), by_verdict);
}

/* A leak can pass from one path to the next, as when a JIT compiles a caller anew. Each path then
 * levels off but the last, and only their sum shows it. */
static void join_relay(const struct judge *judge, struct member *members, size_t count,
                       uint32_t *room)
{
    if (members->verdict != VERDICT_UNSURE)
        return;
    size_t runners = 0;
    for (; runners < count && members[runners].verdict <= VERDICT_PLATEAU; runners++)
        room[runners] = members[runners].site;
    if (try_sites(judge, room, runners) != VERDICT_LEAK)
        return;
    for (size_t i = 0; i < runners; i++)
        members[i].verdict = VERDICT_LEAK;
    qsort(members, runners, sizeof(*members), by_verdict);
}

static void add_findings(struct judge *judge, struct leaks *leaks, struct member *members,
                         size_t count, uint32_t *sites)
{
    if (count > 1) {
        sort_out(judge, members, count, sites);
        join_relay(judge, members, count, sites);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && members[end].verdict == members[first].verdict; end++)
            sites[end] = members[end].site;
        struct finding finding = {.sites = sites + first, .site_count = end - first};
        struct judge trial = *judge;
        verdict_reach(members->suppression ? &trial : judge, &finding);
        finding.suppression = members->suppression;
        vector_push(&leaks->findings, finding);
    }
}

static double importance(const struct finding *finding)
{
    if (finding->verdict == VERDICT_LEAK)
        return finding->growth_bytes;
    if (finding->verdict == VERDICT_UNSURE)
        return finding->growth_bytes ?: fmax(finding->live_bytes, finding->peak_bytes);
    return finding->verdict == VERDICT_TRANSIENT ? finding->allocated_bytes : finding->live_bytes;
}

int leaks_compare(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(!!a->suppression, !!b->suppression)
               ?: COMPARE(a->verdict, b->verdict)
                      ?: COMPARE(importance(b), importance(a)) ?: COMPARE(*a->sites, *b->sites);
}

bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding)
{
    const struct series_point *point = &series->points.items[leaks->point];
    if (finding->verdict == VERDICT_LEAK)
        return true;
    if (finding->verdict == VERDICT_TRANSIENT)
        return finding->allocated_bytes >= 0.01 * (double)point->allocated_bytes ||
               finding->peak_bytes > 0.05 * (double)series->last.peak.bytes;
    /* Mappings may reserve far more address space than there is memory in use. */
    int64_t whole = point->rss && point->rss < point->live_bytes ? point->rss : point->live_bytes;
    return importance(finding) >= 0.005 * (double)whole;
}

static size_t point_before_teardown(const struct judge *judge)
{
    const struct series_point *points = judge->series->points.items;
    size_t point = judge->series->points.count - 1;
    int64_t top = 0;
    for (size_t i = judge->first_closing; i <= point; i++)
        top = points[i].live_bytes > top ? points[i].live_bytes : top;
    while ((double)points[point].live_bytes < 0.9 * (double)top)
        point--;
    return point;
}

static const char *write_headline(const struct leaks *leaks)
{
    size_t count = leaks->counts[VERDICT_LEAK], unsure = leaks->counts[VERDICT_UNSURE];
    if (count)
        return intern_format("%zu %s, %s so far.", count, count == 1 ? "leak" : "leaks",
                             readable_bytes(leaks->leaked_bytes).text);
    if (leaks->memory_cause > RESIDENT_TRACKED)
        return "No leak found in the heap, but the heap does not explain the process's RSS.";
    if (unsure)
        return intern_format("No leak found, but %zu %s unsure.", unsure,
                             unsure == 1 ? "site is" : "sites are");
    return "No leak found.";
}

/* To 1, 2 or 5 times a power of ten, so that it reads as a setting. */
static double round_down(double value)
{
    double unit = pow(10, floor(log10(value)));
    return value >= 5 * unit ? 5 * unit : value >= 2 * unit ? 2 * unit : unit;
}

static const char *write_advice(const struct judge *judge)
{
    const struct series *series = judge->series;
    const char *advice = NULL;
    bool has_few = series->points.count < 5;
    if (series->clock != SERIES_RECORDED) {
        if (has_few)
            advice = "These profiles hold no ages, so give five or more from one process.";
    } else if (has_few && (judge->thin_in_time || series->points.count == 1)) {
        advice = intern_format(
            "%s For a firmer answer, take about 20 snapshots: HEAP_PROFILE_TIME_INTERVAL=%g",
            series->points.count == 1 ? "One snapshot shows only the ages of blocks."
                                      : "There are few snapshots.",
            round_down(fmax(0.001, series->last.elapsed / 20)));
    } else if (judge->thin_in_time) {
        advice = "A longer run would settle the unsure sites.";
    }
    if (!judge->thin_in_samples)
        return advice;
    int64_t interval = 16;
    for (size_t i = 0; i < series->points.count; i++)
        if (series->points.items[i].interval > interval)
            interval = series->points.items[i].interval;
    return intern_format("Some sites have too few samples. Run longer, or sample more finely: "
                         "HEAP_PROFILE_SAMPLE_INTERVAL=%lld%s%s",
                         (long long)interval / 16, advice ? "\n" : "", advice ?: "");
}

void leaks_analyze(const struct series *series, const struct suppressions *suppressions,
                   struct leaks *leaks)
{
    struct judge judge;
    case_judge_start(&judge, series);
    *leaks = (struct leaks){.point = point_before_teardown(&judge)};
    leaks->members = memory_zeroed(series->sites.count, sizeof(*leaks->members));
    struct member *members = list_members(series, suppressions);
    for (size_t first = 0, end = 0; first < series->sites.count; first = end) {
        while (end < series->sites.count && members[end].line == members[first].line)
            end++;
        add_findings(&judge, leaks, members + first, end - first, leaks->members + first);
    }
    free(members);
    vector_sort(&leaks->findings, leaks_compare);
    for (size_t i = 0; i < leaks->findings.count && !leaks->findings.items[i].suppression; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        leaks->counts[finding->verdict]++;
        leaks->leaked_bytes += finding->verdict == VERDICT_LEAK ? finding->growth_bytes : 0;
    }
    struct resident resident = resident_explain(series, leaks->point);
    leaks->memory = resident.text;
    leaks->memory_cause = resident.cause;
    leaks->headline = write_headline(leaks);
    leaks->advice = write_advice(&judge);
    case_judge_finish(&judge);
}

void leaks_free(struct leaks *leaks)
{
    vector_free(&leaks->findings);
    free(leaks->members);
    *leaks = (struct leaks){0};
}
