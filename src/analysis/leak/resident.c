#include "analysis/leak/resident.h"

#include <math.h>

#include "analysis/leak/python_habits.h"

/* Less than either of these is not worth explaining. */
#define LEAST_BYTES (8.0 * (1 << 20))
#define LEAST_SHARE 0.3 /* Of the growth of RSS. */

#define NOISE_MARGIN 3.0 /* Standard deviations of the sites' sum. */
#define SAME_MOMENT 0.02 /* Of the run. */
#define STALE_SHARE 0.1  /* Of RSS: a larger change since the allocator was asked outdates it. */

const char *const resident_cause_names[RESIDENT_CAUSES] = {
    NULL,         "tracked", "files", "allocator_holds", "allocator_overhead", "outside_malloc",
    "unexplained"};

/* Where the memory that no site holds is, at one point. */
struct parts {
    double all, files, held, overhead, outside;
};

/* `figures` has the allocator's figures for that point, or is NULL. */
static struct parts parts_at(const struct series_point *point, const struct series_point *figures)
{
    double anonymous = (double)(point->anonymous ?: point->rss);
    double own = fmax(0, anonymous - (double)point->profiler);
    struct parts parts = {.files = (double)point->rss - anonymous};
    parts.all = own + parts.files - (double)point->live_bytes;
    if (!figures)
        return parts;
    double held = (double)figures->allocator_held, used = (double)figures->allocator_allocated;
    parts.held = held - used;
    parts.overhead = fmax(0, used - (double)figures->live_bytes);
    parts.outside = own - (double)point->live_bytes - parts.held - parts.overhead;
    return parts;
}

/* Asking is slow in a large heap, so the figures may be much older than the point that has them. */
static const struct series_point *find_figures(const struct series *series, size_t point)
{
    const struct series_point *first = series->points.items, *last = first + point, *figures = last;
    while (figures > first && !figures->allocator_held)
        figures--;
    const struct series_point *before = figures;
    while (before > first &&
           before->elapsed > figures->allocator_elapsed + SAME_MOMENT * last->elapsed)
        before--;
    double most = STALE_SHARE * (double)last->rss;
    bool is_current = before->elapsed <= figures->allocator_elapsed + SAME_MOMENT * last->elapsed &&
                      fabs((double)last->rss - (double)before->rss) <= most &&
                      fabs((double)last->live_bytes - (double)before->live_bytes) <= most;
    return figures->allocator_held && is_current ? figures : NULL;
}

static double pinned_bytes(const struct series *series)
{
    double bytes = 0;
    for (size_t i = 0; i < series->sites.count; i++)
        bytes += series->sites.items[i].held.pinned_bytes;
    return bytes;
}

static enum resident_cause find_cause(const struct series *series, const struct series_point *last,
                                      struct parts before, struct parts after, bool has_figures)
{
    if (after.files - before.files > (after.all - before.all) / 2)
        return RESIDENT_FILES;
    if (snapshot_lacks_blocks(&series->last))
        return RESIDENT_UNEXPLAINED;
    if (pinned_bytes(series) > (after.all - before.all) / 2)
        return RESIDENT_ALLOCATOR_HOLDS;
    if (!has_figures)
        return (double)last->allocated_bytes < (after.all - before.all) / 4
                   ? RESIDENT_OUTSIDE_MALLOC
                   : RESIDENT_UNEXPLAINED;
    double held = after.held - before.held, overhead = after.overhead - before.overhead;
    if (after.outside - before.outside > fmax(held, overhead))
        return RESIDENT_OUTSIDE_MALLOC;
    return held > overhead ? RESIDENT_ALLOCATOR_HOLDS : RESIDENT_ALLOCATOR_OVERHEAD;
}

/* How much of `files` may be code, which comes into memory as it is first run. A snapshot lists
 * only the modules that stacks ran through, and Python imports many that they do not. */
static double resident_code(const struct series *series, size_t point, double files)
{
    size_t imported = python_habits_end_of_imports(series, point);
    return fmax(fmin(files, series->code_bytes),
                imported ? parts_at(&series->points.items[imported], NULL).files : 0);
}

struct resident resident_explain(const struct series *series, size_t point)
{
    const struct series_point *first = series->points.items, *last = first + point;
    /* Of an attached process, only a change can be explained. */
    const bool is_attached = series->last.sampling.is_attached;
    if (!last->rss || (is_attached && !point))
        return (struct resident){0};
    const struct series_point *figures = find_figures(series, point);
    /* With nothing to compare with, all mapped files are taken for code. */
    struct parts after = parts_at(last, figures),
                 before = {.all = after.files, .files = after.files};
    bool is_change = point && first->rss;
    if (is_attached && figures) {
        while (!first->allocator_held)
            first++;
        is_change = first->rss;
    }
    if (is_change) {
        before = parts_at(first, first->allocator_held ? first : NULL);
        before.outside = first->allocator_held ? before.outside : before.all - before.files;
    }
    double code = fmax(0, resident_code(series, point, after.files) - before.files);
    before.files += code;
    before.all += code;
    double grown = (double)(last->rss - (is_change ? first->rss : 0));
    struct resident resident = {RESIDENT_TRACKED, after.all - before.all, is_change, figures};
    double least =
        fmax(LEAST_BYTES, fmax(LEAST_SHARE * grown, NOISE_MARGIN * sqrt(last->variance)));
    if (resident.untracked_bytes >= least && after.all - before.files >= LEAST_BYTES)
        resident.cause = find_cause(series, last, before, after, figures);
    return resident;
}
