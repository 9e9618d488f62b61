#include "analysis/account/account.h"

#include <math.h>

#define MIB 1048576.0
#define LEAST_UNSEEN MIB     /* Every program has a few small mappings. */
#define LEAST_KEPT (8 * MIB) /* Less in the allocator or in files is not worth a word. */
#define LARGE_SHARE 0.3      /* Of the growth: a term that explains the process's size. */
#define ERROR_SHARE 0.05     /* Of the memory: its figures are not read at one instant. */
#define NOISE_MARGIN 3.0     /* Standard deviations of the sites' sum. */
#define START_UP_SHARE 0.1   /* Of the run. */
#define RELOCATED_SHARE 0.15 /* Of the modules: the most that loading them writes to. */
#define STALE_SHARE 0.1     /* Of RSS: a larger change since the allocator was asked outdates it. */
#define BLOCK_OVERHEAD 16.0 /* A header, and rounding. */
#define SIZE_CLASS_OVERHEAD 0.25 /* Of the heap, in allocators other than glibc's. */

const char *const account_term_names[TERM_COUNT] = {
    "heap", "allocator", "mappings", "stacks", "globals", "filtered", "profiler", "unexplained"};
const char *const account_cause_names[CAUSE_COUNT] = {
    NULL,         "tracked", "files", "allocator_holds", "allocator_overhead", "outside_malloc",
    "unexplained"};

static double memory_at(const struct series_point *point)
{
    return (double)(point->memory.anonymous ?: point->memory.rss) + (double)point->memory.swap +
           (double)point->memory.shared;
}

static double files_at(const struct series_point *point)
{
    return (double)point->memory.rss + (double)point->memory.swap - memory_at(point);
}

/* Asking is slow in a large heap, so the figures may be much older than the point that has them. */
static const struct series_point *find_figures(const struct series *series,
                                               const struct series_point *last)
{
    const struct series_point *first = series->points.items, *figures = last;
    while (figures > first && !figures->allocator_held)
        figures--;
    double asked = figures->allocator_elapsed + ERROR_SHARE / 2 * last->elapsed;
    const struct series_point *then = figures;
    while (then > first && then->elapsed > asked)
        then--;
    double most = STALE_SHARE * (double)last->memory.rss;
    bool is_current = then->elapsed <= asked &&
                      fabs((double)last->memory.rss - (double)then->memory.rss) <= most &&
                      fabs((double)last->live_bytes - (double)then->live_bytes) <= most;
    return figures->allocator_held && is_current ? figures : NULL;
}

/* A site's mappings at a point, and how much of them the latest scan found in RAM. */
struct mapped {
    double bytes, resident;
};

static struct mapped mapped_at(const struct series *series, uint32_t site, size_t point)
{
    const struct series_held *held = &series->sites.items[site].held;
    double bytes =
        series->paths.list.items[site].kind == KIND_MMAP ? series_bytes_at(series, site, point) : 0;
    return (struct mapped){
        bytes, held->measured_bytes ? bytes * held->resident_bytes / held->measured_bytes : 0};
}

/* The account at one point. */
struct balance {
    double terms[TERM_COUNT];
    double unseen;
    double in_malloc, overhead; /* The most that malloc may keep; the part that is not free. */
};

/* The most that each term can be. Few are known exactly, since only a scan tells what is in RAM. */
static struct balance bounds_at(const struct series *series, const struct series_point *point)
{
    const struct series_point *figures = find_figures(series, point), *measured = point;
    /* A process's own snapshots lack what the tool measures from outside. */
    while (measured > series->points.items && !measured->memory.stacks)
        measured--;
    double live = (double)point->live_bytes, scanned = 0, resident = 0;
    for (uint32_t i = 0; i < series->sites.count; i++) {
        const struct series_site *site = &series->sites.items[i];
        if (series->paths.list.items[i].kind != KIND_MMAP) {
            scanned += site->held.measured_bytes;
            resident += site->held.resident_bytes;
        } else if (!site->is_aside) {
            live -= mapped_at(series, i, point - series->points.items).bytes;
        }
    }
    bool is_glibc = series->last.allocator.name && !strcmp(series->last.allocator.name, "glibc");
    struct balance most = {.terms = {[TERM_HEAP] = live - fmin(live, scanned - resident),
                                     [TERM_STACKS] = (double)measured->memory.stacks,
                                     [TERM_GLOBALS] = (double)measured->memory.globals,
                                     [TERM_FILTERED] = (double)point->memory.filtered,
                                     [TERM_PROFILER] = (double)point->memory.profiler}};
    most.overhead = BLOCK_OVERHEAD * (double)point->live_objects;
    most.in_malloc = fmax(0, (double)measured->memory.arenas - (double)measured->arena_bytes);
    if (figures) {
        double unused = (double)figures->allocator_held - (double)figures->allocator_allocated;
        double rounding = (double)figures->allocator_allocated - (double)figures->live_bytes -
                          (double)figures->memory.filtered;
        most.overhead = fmax(most.overhead, rounding);
        /* The program may move the break itself, or map memory that looks like an arena. */
        const double kept = unused + fmax(0, rounding);
        most.in_malloc = fmax(kept, fmin(most.in_malloc, kept + STALE_SHARE * memory_at(point)));
    } else if (!is_glibc) {
        most.overhead += SIZE_CLASS_OVERHEAD * live;
    }
    /* An allocator that gives no figures may keep all that has been freed since the peak. */
    bool is_known = (figures || (is_glibc && measured->memory.arenas)) && !series->last.scripts;
    double fallen = fmax(0, (double)point->peak_bytes - (double)point->live_bytes -
                                (double)point->memory.filtered);
    most.terms[TERM_ALLOCATOR] =
        is_known ? fmax(most.in_malloc, most.overhead) : most.in_malloc + most.overhead + fallen;
    return most;
}

static double take(double *left, double most)
{
    double taken = fmax(0, fmin(*left, most));
    *left -= taken;
    return taken;
}

/* Shares the memory out, first to the terms that are best known. The scan's measure of mappings
 * holds only for the end of the run. */
static struct balance balance_at(const struct series *series, const struct series_point *point,
                                 const bool *is_judged, bool is_end)
{
    struct mapped all = {0};
    double judged = 0, left = memory_at(point);
    for (uint32_t i = 0; i < series->sites.count; i++) {
        struct mapped mapped = mapped_at(series, i, point - series->points.items);
        all.bytes += mapped.bytes;
        all.resident += is_end ? mapped.resident : 0;
        judged += is_judged[i] ? mapped.bytes : 0;
    }
    struct balance balance = bounds_at(series, point);
    double *terms = balance.terms;
    terms[TERM_MAPPINGS] = all.resident;
    static const enum term order[] = {TERM_STACKS,   TERM_GLOBALS,  TERM_MAPPINGS, TERM_HEAP,
                                      TERM_FILTERED, TERM_PROFILER, TERM_ALLOCATOR};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        terms[order[i]] = take(&left, terms[order[i]]);
    terms[TERM_MAPPINGS] += take(&left, all.bytes - terms[TERM_MAPPINGS]);
    terms[TERM_GLOBALS] += terms[TERM_STACKS] ? 0 : take(&left, series->data_bytes);
    terms[TERM_UNEXPLAINED] = left;
    double noise =
        fmax(LEAST_UNSEEN + ERROR_SHARE * memory_at(point), NOISE_MARGIN * sqrt(point->variance));
    balance.unseen = fmax(0, terms[TERM_MAPPINGS] - judged) + (left > noise || !is_end ? left : 0);
    return balance;
}

struct candidate {
    struct maker maker;
    double largest;
};

static int largest_first(const void *left, const void *right)
{
    const struct maker *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->site, b->site);
}

/* What is in the mappings beyond the scan's measure is shared out by the room that they have left.
 */
static void find_makers(const struct series *series, const bool *is_judged, struct account *account)
{
    size_t point = account->point - series->points.items;
    double resident = 0, room = 0, total = account->terms[TERM_MAPPINGS];
    for (uint32_t i = 0; i < series->sites.count; i++) {
        struct mapped mapped = mapped_at(series, i, point);
        resident += mapped.resident;
        room += mapped.bytes - mapped.resident;
    }
    VECTOR(struct candidate) found = {0};
    for (uint32_t i = 0; i < series->sites.count; i++) {
        struct mapped mapped = mapped_at(series, i, point);
        if (!mapped.bytes || is_judged[i])
            continue;
        double bytes =
            total > resident
                ? mapped.resident + (total - resident) * (mapped.bytes - mapped.resident) / room
                : mapped.resident * total / fmax(1, resident);
        size_t at = 0;
        while (at < found.count && series_frame(series, found.items[at].maker.site, 0)->module !=
                                       series_frame(series, i, 0)->module)
            at++;
        if (at == found.count)
            vector_push(&found, {.maker.site = i});
        struct candidate *candidate = &found.items[at];
        candidate->maker.bytes += bytes;
        candidate->maker.site = bytes > candidate->largest ? i : candidate->maker.site;
        candidate->largest = fmax(candidate->largest, bytes);
    }
    vector_sort(&found, largest_first);
    for (size_t i = 0; i < found.count && i < COUNT_OF(account->makers); i++)
        if (found.items[i].maker.bytes > ERROR_SHARE * account->bytes)
            account->makers[account->maker_count++] = found.items[i].maker;
    vector_free(&found);
}

/* That of the largest maker. Where mappings were not recorded, any that the program runs on. */
static const struct runtime *find_runtime(const struct series *series,
                                          const struct account *account)
{
    if (account->maker_count) {
        const struct runtime *maker =
            runtime_of_frame(series_frame(series, account->makers->site, 0));
        return maker && maker->scripts && series->last.scripts ? maker->beside_objects : maker;
    }
    if (series->last.sampling.records_mmap || series->last.sampling.records_aside ||
        series->last.scripts)
        return NULL;
    const struct runtime *runtime = NULL;
    for (size_t i = 0; i < series->paths.frames.count && !runtime; i++)
        runtime = runtime_of_frame(&series->paths.frames.items[i]);
    return runtime;
}

/* Code comes into memory as it is first run, so only a service's second half counts. */
static double growth_of_files(const struct series *series, const struct series_point *last)
{
    const struct series_point *half = series->points.items;
    while (half < last && (2 * half->elapsed < last->elapsed || !half->memory.rss))
        half++;
    return files_at(last) - fmax(files_at(half), series->code_bytes);
}

/* The points of the second half between which the tool has measured from outside. */
struct stretch {
    const struct memory_record *half, *end;
};

static struct stretch second_half(const struct series *series, const struct series_point *last)
{
    const struct series_point *half = series->points.items, *end = last;
    while (end > half && !end->memory.stacks)
        end--;
    while (half < end &&
           (2 * half->elapsed < last->elapsed + series->last.forked || !half->memory.stacks))
        half++;
    return (struct stretch){&half->memory, &end->memory};
}

/* A pool in a global array fills unseen. Loading and relocating touch globals too: in a service
 * early, and in a job, which may be over before it is measured, in proportion to its code. */
static bool do_globals_fill(const struct series *series, const struct series_point *last,
                            bool is_job, double globals)
{
    if (is_job)
        return globals >
               LEAST_KEPT + RELOCATED_SHARE * fmax(0, series->code_bytes - series->data_bytes);
    const struct stretch late = second_half(series, last);
    return (double)(late.end->globals - late.half->globals) >
           LEAST_UNSEEN + ERROR_SHARE * memory_at(last);
}

/* So do the stacks of threads and coroutines that never end, and any pool above a guard page. */
static bool do_stacks_fill(const struct series *series, const struct series_point *last)
{
    const struct stretch late = second_half(series, last);
    return (double)(late.end->stacks - late.half->stacks) > LEAST_KEPT;
}

/* A worker's RSS grows as it first touches shared buffers, though others may have filled them long
 * ago. In a process that made the mapping itself, steady growth may be a pool's leak. */
static bool is_shared_memory_fixed(const struct series *series, const struct series_point *last)
{
    const struct stretch late = second_half(series, last);
    const double slack = LEAST_UNSEEN + ERROR_SHARE * (double)late.end->shared;
    return late.half != late.end && late.half->shared_size >= late.end->shared &&
           (double)(late.end->shared_size - late.half->shared_size) <= slack &&
           (series->last.forked > 0 || series->last.sampling.is_attached ||
            (double)(late.end->shared - late.half->shared) <= slack);
}

static enum account_cause find_cause(const struct series *series, const struct account *account,
                                     const struct balance *end)
{
    const struct series_point *point = account->point;
    if (account->is_blind) {
        bool is_malloc_known = account->figures || point->memory.arenas || account->runtime ||
                               account->maker_count || account->globals_fill ||
                               account->stacks_fill ||
                               (double)point->allocated_bytes < account->unseen_bytes;
        if (snapshot_lacks_blocks(&series->last) || !is_malloc_known)
            return account->maker_count ? CAUSE_OUTSIDE_MALLOC : CAUSE_UNEXPLAINED;
        return (double)point->memory.shared > account->unseen_bytes / 2 ? CAUSE_FILES
                                                                        : CAUSE_OUTSIDE_MALLOC;
    }
    double kept = account->terms[TERM_ALLOCATOR];
    /* What a teardown has freed says nothing about the program at work. */
    if (point == &series->points.items[series->points.count - 1] && series_ends_at_exit(series))
        kept -= (double)(point->peak_bytes - point->live_bytes);
    double least = fmax(LEAST_KEPT, LARGE_SHARE * account->bytes);
    if (kept >= least && snapshot_lacks_blocks(&series->last))
        return CAUSE_UNEXPLAINED;
    if (kept >= fmax(least, NOISE_MARGIN * sqrt(point->variance)))
        return end->overhead > account->terms[TERM_ALLOCATOR] / 2 ? CAUSE_ALLOCATOR_OVERHEAD
                                                                  : CAUSE_ALLOCATOR_HOLDS;
    return account->file_bytes + account->shared_bytes >= least ? CAUSE_FILES : CAUSE_TRACKED;
}

struct account account_of(const struct series *series, size_t point, bool is_job,
                          const bool *is_judged)
{
    const struct series_point *first = series->points.items, *last = first + point;
    while (last > first && !last->memory.rss) /* A process that has died has none. */
        last--;
    bool is_attached = series->last.sampling.is_attached;
    if (!last->memory.rss || (is_attached && (last == first || !first->memory.rss)))
        return (struct account){0};
    struct account account = {.point = last, .figures = find_figures(series, last)};
    struct balance end = balance_at(series, last, is_judged, true), start = {0};
    bool has_start_up = !is_job && first->memory.rss &&
                        first->elapsed - series->last.forked <
                            START_UP_SHARE * (last->elapsed - series->last.forked);
    if (has_start_up || is_attached)
        start = balance_at(series, first, is_judged, false);
    const double in_globals = do_globals_fill(series, last, is_job, end.terms[TERM_GLOBALS])
                                  ? fmax(0, end.terms[TERM_GLOBALS] - start.terms[TERM_GLOBALS])
                                  : 0,
                 in_stacks = do_stacks_fill(series, last)
                                 ? fmax(0, end.terms[TERM_STACKS] - start.terms[TERM_STACKS])
                                 : 0;
    /* The heap from before an attach is known only to the allocator, if to anyone. */
    if (is_attached) {
        double older = end.terms[TERM_ALLOCATOR] + end.terms[TERM_UNEXPLAINED] -
                       start.terms[TERM_ALLOCATOR] - start.terms[TERM_UNEXPLAINED];
        for (size_t i = 0; i < TERM_COUNT; i++)
            end.terms[i] -= start.terms[i];
        end.terms[TERM_ALLOCATOR] = fmax(0, fmin(older, end.terms[TERM_ALLOCATOR]));
        end.terms[TERM_UNEXPLAINED] = older - end.terms[TERM_ALLOCATOR];
    }
    for (size_t i = 0; i < TERM_COUNT; i++)
        account.bytes += account.terms[i] = end.terms[i];
    double unseen = end.unseen - start.unseen + in_globals + in_stacks, grown = memory_at(last);
    grown -= has_start_up || is_attached ? memory_at(first) : 0;
    account.globals_fill = in_globals > fmax(0, unseen / 2);
    account.stacks_fill = in_stacks > fmax(0, unseen / 2);
    if (!account.globals_fill && !account.stacks_fill) {
        find_makers(series, is_judged, &account);
        account.runtime = find_runtime(series, &account);
    }
    if (!account.runtime && is_shared_memory_fixed(series, last)) {
        double before = has_start_up || is_attached ? (double)first->memory.shared : 0;
        account.shared_bytes = fmax(0, fmin(unseen, (double)last->memory.shared - before));
        unseen -= account.shared_bytes;
    }
    account.unseen_bytes = unseen >= LEAST_UNSEEN ? unseen : 0;
    account.file_bytes = is_job ? 0 : fmax(0, growth_of_files(series, last));
    account.is_blind = account.unseen_bytes > fmax(0, LARGE_SHARE * (grown + account.file_bytes));
    account.interpreter_holds =
        series->last.scripts && end.in_malloc < end.terms[TERM_ALLOCATOR] / 2;
    account.cause = find_cause(series, &account, &end);
    return account;
}
