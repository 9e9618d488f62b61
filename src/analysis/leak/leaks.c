#include "analysis/leak/leaks.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/leak/evidence.h"
#include "analysis/leak/lost.h"
#include "analysis/leak/members.h"
#include "analysis/leak/model.h"
#include "analysis/leak/verdict.h"
#include "profile/runtimes/runtimes.h"
#include "util/intern.h"
#include "util/map.h"

/* A site while it is being sorted into findings. */
struct entry {
    uint64_t line; /* Equal for the sites that may form one finding. */
    uint32_t site;
    const struct suppression *suppression;
    double bytes, variance; /* Before the teardown. */
    double weight;          /* The heaviest site of a line is the one that is shown. */
};

struct builder {
    struct timeline timeline;
    struct lost_totals lost;
    struct leaks *leaks;
    VECTOR(struct entry) entries;
};

static int by_line(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return COMPARE(a->line, b->line) ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->site, b->site);
}

static struct entry entry_of(const struct timeline *timeline, uint32_t site,
                             const struct suppression *suppression)
{
    const struct path *path = &timeline->series->paths.list.items[site];
    const struct series_site *details = &timeline->series->sites.items[site];
    /* A thread's stack goes with what libc allocates for the thread. A line that imports a module
     * on first use may leak besides. */
    uint64_t frame = path->frames[details->blamed],
             kind = path->kind == KIND_THREAD ? KIND_MALLOC : path->kind;
    struct history history = history_of(timeline, &site, 1);
    double late_gain = history.bytes - history.live[history.end / 2] - details->lost.sampled_bytes;
    struct entry entry = {map_hash((frame * KIND_COUNT + kind) * 2 + details->is_import) ^
                              (uintptr_t)suppression,
                          site,
                          suppression,
                          history.bytes,
                          history.variance[history.end],
                          fmax(0, late_gain) / SOME + fmax(history.top, history.peak_bytes) -
                              details->lost.sampled_bytes + log1p(history.allocated_bytes)};
    history_free(&history);
    return entry;
}

/* A library's mappings are its own allocator's, and the stack that caused one says little about
 * what fills it. Unless the user asked for mappings, those are left to the account. */
static void list_entries(struct builder *builder, const struct suppressions *suppressions)
{
    const struct series *series = builder->timeline.series;
    const struct suppression **given =
        suppressions_match(suppressions ?: &(struct suppressions){0}, &series->paths);
    const struct suppression **built_in =
        suppressions_match(&series->lost_suppressions, &series->paths);
    for (uint32_t i = 0; i < series->sites.count; i++) {
        const struct series_site *site = &series->sites.items[i];
        bool has_lost = site->lost.bytes || site->lost.probable_bytes;
        if (!site->is_sampled && !has_lost && !site->held.bytes)
            continue;
        if (!site->is_aside || site->is_direct || given[i])
            vector_push(&builder->entries, entry_of(&builder->timeline, i,
                                                    given[i]
                                                        ?: has_lost ? built_in[i]
                                                                    : NULL));
    }
    free((void *)given);
    free((void *)built_in);
    vector_sort(&builder->entries, by_line);
}

/* Whether the first `count` sites began only after the others had peaked, and so replace them. That
 * happens when a JIT compiler recompiles the caller of memory that a collector frees in waves. */
static bool are_successors(const struct timeline *timeline, const uint32_t *sites, size_t count,
                           size_t all)
{
    struct history own = history_of(timeline, sites, count),
                   others = history_of(timeline, sites + count, all - count);
    double before = 0;
    for (size_t i = 0; i <= own.end && (!i || own.live[i - 1] <= SOME * own.bytes); i++)
        before = fmax(before, others.live[i]);
    bool is_so = before >= others.top && before - others.bytes > MOST * MOST * own.bytes;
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
        if (entries[i].bytes <= TRIFLE * whole->live_bytes ||
            pow(entries[i].bytes, 2) < MANY * entries[i].variance)
            continue;
        struct finding alone = evidence_of(timeline, &entries[i].site, 1, PART_ALL);
        if (finding_rises(&alone)) {
            rate += alone.growth.rate;
            sites[i] = sites[leaking];
            sites[leaking++] = entries[i].site;
        }
        finding_free(&alone);
    }
    /* If the sum does not follow, one caller's blocks only replace another's. */
    bool is_hidden = leaking && leaking < whole->path_count &&
                     whole->growth.rate_interval.high > MOST * rate &&
                     !are_successors(timeline, sites, leaking, whole->path_count);
    return is_hidden ? leaking : 0;
}

/* Whether a loss is the interpreter's, and no native code but the interpreter's had a hand in it.
 */
static bool is_interpreters_loss(const struct series *series, const struct finding *finding)
{
    uint32_t site = *finding->sites.items;
    if (!series->last.scripts || series->sites.items[site].is_import)
        return series->last.scripts;
    /* Without a sample there are no Python frames, to tell an import from other work. */
    for (size_t level = 0;
         series->sites.items[site].is_sampled && level <= series->sites.items[site].blamed;
         level++) {
        const struct frame *frame = series_frame(series, site, level);
        if (frame->language == LANGUAGE_NATIVE && origin_of(frame, NULL, NULL) != ORIGIN_RUNTIME)
            return false;
    }
    /* If the loss is small, one sample may stand for more than the scan found in all. */
    return fmin(finding->growth.bytes,
                (double)(series->last.scan.lost_bytes + series->last.scan.probably_bytes)) <
               series->last.scripts->startup_loss_bytes &&
           finding->growth.shape != SHAPE_GROWING;
}

static void add_finding(const struct builder *builder, struct finding finding,
                        const struct suppression *suppression)
{
    bool is_sampled = false;
    for (size_t i = 0; i < finding.sites.count; i++)
        is_sampled |= builder->timeline.series->sites.items[finding.sites.items[i]].is_sampled;
    /* Held blocks are judged by their history. */
    if (!finding.sites.count || (!is_sampled && !finding.lost_bytes && !finding.probable_bytes)) {
        finding_free(&finding);
        return;
    }
    if (!suppression && (finding.lost_bytes || finding.probable_bytes) &&
        is_interpreters_loss(builder->timeline.series, &finding)) {
        finding.suppression = builder->timeline.series->last.scripts->loss_name;
        finding.suppression_source = builder->timeline.series->last.scripts->loss_source;
    }
    if (suppression && (!suppression->source || finding.lost_bytes || finding.probable_bytes)) {
        finding.suppression = suppression->written;
        finding.suppression_source = suppression->source;
    }
    builder->leaks->peak_bytes += finding.peak_error;
    vector_push(&builder->leaks->findings, finding);
}

/* Whether the samples show no change between the scan and that point. A scan that was asked for
 * comes right before its snapshot, though a signal may set off the teardown in between. */
static bool is_current(const struct series_held *held, const double *live, size_t point)
{
    const bool was_so = held->point && live[held->point - 1] == live[point],
               is_so = live[held->point] == live[point];
    return held->cause == intern("periodic") ? was_so && is_so
                                             : is_so || (was_so && held->cause == intern("signal"));
}

/* A scan counts held bytes exactly, so they replace the samples' estimate. */
static struct finding with_counted_bytes(const struct timeline *timeline, struct finding finding)
{
    const struct series *series = timeline->series;
    if (!finding.sites.count || finding.reach != REACH_HELD || finding.live_bytes <= 0)
        return finding;
    struct history history = history_of(timeline, finding.sites.items, finding.sites.count);
    double counted = 0;
    finding.is_counted = true;
    for (size_t i = 0; i < finding.sites.count; i++) {
        const struct series_held *held = &series->sites.items[finding.sites.items[i]].held;
        counted += held->bytes;
        finding.is_counted &=
            series->paths.list.items[finding.sites.items[i]].kind == KIND_MALLOC &&
            (!held->bytes || is_current(held, history.live, finding.point));
    }
    history_free(&history);
    if (!finding.is_counted)
        return finding;
    finding_recount_peak(&finding, finding.live_bytes, counted);
    finding_scale(&finding, counted / finding.live_bytes);
    return finding;
}

/* A line gives a finding for each of its parts: lost, probably lost and held. */
static void add_line(const struct builder *builder, const struct entry *entries, size_t count)
{
    const struct timeline *timeline = &builder->timeline;
    struct leaks *leaks = builder->leaks;
    bool is_job = leaks->program == PROGRAM_JOB;
    uint32_t *sites = memory_zeroed(count, sizeof(*sites));
    for (size_t i = 0; i < count; i++)
        sites[i] = entries[i].site;
    struct finding held = evidence_of(timeline, sites, count, PART_ALL);
    struct finding probable = lost_probable_finding(timeline, sites, count),
                   lost = lost_finding(timeline, is_job, builder->lost, sites, count,
                                       &leaks->unplaced_bytes);
    /* What a service let grow is a leak, whether its end drops it, frees it or neither. */
    if (held.observed == BASIS_UNJOINED ||
        (lost.is_dropped_at_exit && finding_rises(&held) && !is_job && !leaks->only_lost))
        finding_free(&lost);
    double whole = held.live_bytes;
    size_t leaking = 0;
    if (lost.sites.count) {
        finding_free(&held);
        held = evidence_of(timeline, sites, count, PART_HELD);
        held.peak_bytes = fmax(0, held.peak_bytes - (lost.peak_bytes - lost.peak_error));
        lost.pinned_bytes = 0;
    } else if (count > 1 && !finding_rises(&held) && held.observed != BASIS_UNJOINED &&
               (leaking = find_hidden_leak(timeline, &held, entries, sites))) {
        finding_free(&held);
        add_finding(builder,
                    with_counted_bytes(timeline, evidence_of(timeline, sites, leaking, PART_ALL)),
                    entries->suppression);
        held = evidence_of(timeline, sites + leaking, count - leaking, PART_ALL);
    }
    held.live_bytes = fmax(0, held.live_bytes - probable.live_bytes);
    if ((lost.sites.count || probable.sites.count) && held.live_bytes <= SOME * whole) {
        (lost.sites.count ? &lost : &probable)->peak_bytes += held.peak_bytes;
        finding_free(&held);
    }
    add_finding(builder, lost, entries->suppression);
    add_finding(builder, probable, entries->suppression);
    add_finding(builder, with_counted_bytes(timeline, held), entries->suppression);
    free(sites);
}

static void decide_all(const struct series *series, struct leaks *leaks)
{
    for (size_t i = 0; i < leaks->findings.count; i++)
        verdict_decide(series, leaks->program == PROGRAM_JOB,
                       (double)series->points.items[leaks->point].live_bytes,
                       &leaks->findings.items[i]);
    vector_sort(&leaks->findings, finding_compare);
}

/* An exit may free a leak and leave most of the heap alone, so that the sum shows no teardown. */
static void draw_up_account(const struct timeline *timeline, struct leaks *leaks)
{
    const struct series *series = timeline->series;
    bool *is_judged = memory_zeroed(series->sites.count, sizeof(*is_judged));
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        if (finding_rises(finding) && finding->is_torn_down && !finding->suppression &&
            finding->point < leaks->point)
            leaks->point = finding->point;
        /* Mappings that have stopped growing may still be filling. */
        bool is_full = finding->verdict == VERDICT_PLATEAU &&
                       series->paths.list.items[*finding->sites.items].kind == KIND_MMAP &&
                       series_process_growth(series, finding->growth.first, leaks->point) <
                           TRIFLE * finding->live_bytes;
        for (size_t j = 0; j < finding->sites.count; j++)
            is_judged[finding->sites.items[j]] =
                finding->verdict <= VERDICT_GROWING || is_full || finding->suppression;
    }
    leaks->account = account_of(series, MIN(leaks->point, timeline->mapped_end),
                                leaks->program == PROGRAM_JOB, is_judged);
    free(is_judged);
}

static void keep_only_lost(struct leaks *leaks)
{
    size_t kept = 0;
    for (size_t i = 0; i < leaks->findings.count; i++) {
        struct finding *finding = &leaks->findings.items[i];
        if (finding->lost_bytes || finding->probable_bytes)
            leaks->findings.items[kept++] = *finding;
        else
            finding_free(finding);
    }
    leaks->findings.count = kept;
}

static bool is_unplaced_excused(const struct series *series, double bytes)
{
    return series->ignores_losses ||
           (series->last.scripts && bytes < series->last.scripts->startup_loss_bytes);
}

static void add_up(const struct series *series, struct leaks *leaks)
{
    bool has_probable = false;
    for (size_t i = 0; i < leaks->findings.count; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        has_probable |= finding->probable_bytes > 0;
        if (finding->suppression)
            continue;
        leaks->counts[finding->verdict]++;
        leaks->leaked_bytes += finding->verdict == VERDICT_LEAK ? finding->growth.bytes : 0;
        leaks->growing_bytes += finding->verdict == VERDICT_GROWING ? finding->growth.bytes : 0;
        leaks->urgent_bytes += finding_is_urgent(finding) ? finding->growth.bytes : 0;
        leaks->probable_bytes += finding->probable_bytes;
        if (finding->verdict != VERDICT_UNSURE || finding->probable_bytes)
            continue;
        if (finding->basis > BASIS_AGES
                ? finding->basis < BASIS_PROBABLY_LOST
                : finding->growth.is_certain &&
                      (finding->growth.shape == SHAPE_IDLE || finding->growth.shape == SHAPE_NOISY))
            leaks->doubtful_bytes += finding->growth.bytes;
        if (leaks_is_notable(series, leaks, finding))
            *(finding->is_coarse ? &leaks->needs_samples : &leaks->needs_time) = true;
    }
    /* The scan counts every block, also where no site has a sample of one. */
    if (!has_probable && !is_unplaced_excused(series, (double)series->last.scan.probably_bytes))
        leaks->probable_bytes = (double)series->last.scan.probably_bytes;
    leaks->unplaced_bytes = fmax(0, round(leaks->unplaced_bytes));
    if (is_unplaced_excused(series, leaks->unplaced_bytes))
        leaks->unplaced_bytes = 0;
}

void leaks_analyze(const struct series *series, struct leaks_options options, struct leaks *leaks)
{
    struct builder builder = {timeline_of(series), lost_totals_of(series), .leaks = leaks};
    *leaks = (struct leaks){.point = builder.timeline.end,
                            .program = program_kind_of(series),
                            .only_lost = options.only_lost,
                            .peak_bytes = (double)series->last.peak.bytes,
                            .last_live_bytes = (double)series_last_point(series)->live_bytes,
                            .unplaced_bytes = builder.lost.error,
                            .sample_weight = timeline_sample_weight(&builder.timeline)};
    bool shows_growth = series->points.count > 1 || series->last.birth_width;
    leaks->smallest_seen = shows_growth && !snapshot_lacks_blocks(&series->last)
                               ? growth_least_seen(leaks->sample_weight)
                               : NAN;
    list_entries(&builder, options.suppressions);
    const struct entry *entries = builder.entries.items;
    for (size_t first = 0, end = 0; first < builder.entries.count; first = end) {
        while (end < builder.entries.count && entries[end].line == entries[first].line)
            end++;
        add_line(&builder, entries + first, end - first);
    }
    for (size_t i = 0; i < series->sites.count; i++)
        leaks->last_live_bytes +=
            series->sites.items[i].lost.bytes - series->sites.items[i].lost.sampled_bytes;
    leaks->peak_bytes = fmax(leaks->peak_bytes, leaks->last_live_bytes);
    /* Folding needs the findings in order, and changes the sizes that the decision rests on. */
    decide_all(series, leaks);
    leaks->findings.count =
        members_fold(series, leaks->findings.items, leaks->findings.count, !options.only_lost);
    decide_all(series, leaks);
    draw_up_account(&builder.timeline, leaks);
    if (options.only_lost)
        keep_only_lost(leaks);
    add_up(series, leaks);
    vector_free(&builder.entries);
    timeline_free(&builder.timeline);
}

bool leaks_is_notable(const struct series *series, const struct leaks *leaks,
                      const struct finding *finding)
{
    const struct series_point *point = &series->points.items[leaks->point];
    if (finding->verdict == VERDICT_LEAK || finding->probable_bytes)
        return true;
    if (finding->verdict == VERDICT_TRANSIENT)
        return finding->allocated_bytes >= 2 * TRIFLE * (double)point->allocated_bytes ||
               finding->peak_bytes > SOME * (double)series->last.peak.bytes;
    /* Mappings may reserve far more address space than there is memory in use. */
    int64_t whole = point->memory.rss && point->memory.rss < point->live_bytes ? point->memory.rss
                                                                               : point->live_bytes;
    return fmax(finding_importance(finding),
                finding->verdict > VERDICT_UNSURE ? finding->live_bytes : 0) >=
           TRIFLE * (double)whole;
}

double leaks_bytes_of_note(const struct leaks *leaks)
{
    return leaks->urgent_bytes + (leaks->account.is_blind ? leaks->account.unseen_bytes : 0);
}

bool leaks_has_news(const struct series *series, const struct leaks *leaks)
{
    return leaks->urgent_bytes || leaks->unplaced_bytes || leaks->probable_bytes ||
           leaks->leaked_bytes >= LEAST_INSTALLED_BYTES || snapshot_lacks_blocks(&series->last) ||
           leaks->account.cause > CAUSE_TRACKED;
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
    return COMPARE(leaks_bytes_of_note(&leaks[b]), leaks_bytes_of_note(&leaks[a]))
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
