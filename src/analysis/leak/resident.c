#include "analysis/leak/resident.h"

#include <math.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/readable.h"

#define LEAST_BYTES (8.0 * (1 << 20))
#define BYTES(value) readable_bytes((double)(value)).text

const char *const resident_cause_names[RESIDENT_CAUSES] = {
    NULL,         "tracked", "files", "allocator_holds", "allocator_overhead", "outside_malloc",
    "unexplained"};

/* Where the memory that no site holds is, at one point. */
struct parts {
    double all, files, held, overhead, outside;
};

/* `figures` is the nearest point at which the allocator was asked, or NULL. */
static struct parts parts_at(const struct series_point *point, const struct series_point *figures)
{
    double anonymous = (double)(point->anonymous ?: point->rss);
    double own = fmax(0, anonymous - (double)point->profiler);
    struct parts parts = {.files = (double)point->rss - anonymous};
    parts.all = own + parts.files - (double)point->live_bytes;
    if (!figures)
        return parts;
    double held = (double)figures->allocator_held, used = (double)figures->allocator_allocated;
    /* Blocks freed since it was asked are, as far as anyone knows, still held. */
    double freed = fmax(0, (double)(figures->live_bytes - point->live_bytes));
    parts.held = held - used + freed;
    parts.overhead = fmax(0, used - (double)figures->live_bytes);
    parts.outside = own - (double)point->live_bytes - parts.held - parts.overhead;
    return parts;
}

static const char *release_advice(const char *allocator)
{
    if (strcmp(allocator, "glibc") == 0)
        return "try MALLOC_ARENA_MAX=2, malloc_trim(0) or another allocator";
    if (strcmp(allocator, "jemalloc") == 0)
        return "try MALLOC_CONF=background_thread:true,dirty_decay_ms:1000";
    return "see the allocator's settings for returning memory";
}

static const char *outside_advice(const struct snapshot *snapshot)
{
    struct cursor command = cursor_of(snapshot->command ?: ""), program = cursor_word(&command);
    if (memmem(program.at, cursor_size(program), "python", strlen("python")))
        return "run with PYTHONMALLOC=malloc to see Python's objects, or with HEAP_PROFILE_MMAP=1";
    if (snapshot->sampling.records_mmap && !snapshot->sampling.records_malloc)
        return "only mappings were recorded, so use HEAP_PROFILE_MMAP=1 to see malloc too";
    if (snapshot->sampling.records_mmap)
        return "mappings were recorded, so look for thread stacks and direct system calls";
    return "run with HEAP_PROFILE_MMAP=1 to see who maps it";
}

static const char *cause_text(const struct series *series, enum resident_cause cause)
{
    const char *allocator = series->last.allocator.name ?: "the allocator";
    switch (cause) {
    case RESIDENT_FILES:
        return "Most of that is mapped files or shared memory: run with HEAP_PROFILE_MMAP=1 to see "
               "who maps them.";
    case RESIDENT_ALLOCATOR_HOLDS:
        return intern_format("Most of that was freed, and the allocator holds it (fragmentation, "
                             "not a leak): %s.",
                             release_advice(allocator));
    case RESIDENT_ALLOCATOR_OVERHEAD:
        return "Most of that is the allocator's headers and rounding, or blocks from before the "
               "recording: fewer and larger blocks would cost less.";
    case RESIDENT_OUTSIDE_MALLOC:
        return intern_format("Most of that lies outside malloc: %s.",
                             outside_advice(&series->last));
    default:
        return intern_format("The allocator gave no figures, so it either holds freed memory or "
                             "this lies outside malloc: %s.",
                             outside_advice(&series->last));
    }
}

static enum resident_cause find_cause(struct parts before, struct parts after, bool has_figures,
                                      double ever_allocated)
{
    if (after.files - before.files > (after.all - before.all) / 2)
        return RESIDENT_FILES;
    if (!has_figures)
        return ever_allocated < (after.all - before.all) / 4 ? RESIDENT_OUTSIDE_MALLOC
                                                             : RESIDENT_UNEXPLAINED;
    double held = after.held - before.held, overhead = after.overhead - before.overhead;
    if (after.outside - before.outside > fmax(held, overhead))
        return RESIDENT_OUTSIDE_MALLOC;
    return held > overhead ? RESIDENT_ALLOCATOR_HOLDS : RESIDENT_ALLOCATOR_OVERHEAD;
}

struct resident resident_explain(const struct series *series, size_t point)
{
    const struct series_point *first = series->points.items, *last = first + point;
    if (!last->rss)
        return (struct resident){0};
    const struct series_point *figures = NULL;
    for (const struct series_point *at = first; at <= last; at++)
        figures = at->allocator_held ? at : figures;
    const char *text = intern_format("RSS is %s, and the sites hold %s", BYTES(last->rss),
                                     BYTES(last->live_bytes));
    if (figures)
        text = intern_format(
            "%s; %s has handed out %s of the %s it holds%s", text,
            series->last.allocator.name ?: "the allocator", BYTES(figures->allocator_allocated),
            BYTES(figures->allocator_held),
            figures->elapsed >= 0.9 * last->elapsed
                ? ""
                : intern_format(" (as of %s)", readable_seconds(figures->elapsed).text));
    /* Code and libraries are resident from the start, and are no news. */
    struct parts after = parts_at(last, figures),
                 before = {.all = after.files, .files = after.files};
    bool is_change = point && first->rss;
    if (is_change) {
        before = parts_at(first, first->allocator_held ? first : NULL);
        before.outside = first->allocator_held ? before.outside : before.all - before.files;
    }
    double grown = (double)(last->rss - (is_change ? first->rss : 0));
    struct resident resident = {RESIDENT_TRACKED, after.all - before.all, NULL};
    if (resident.untracked_bytes < fmax(LEAST_BYTES, fmax(0.3 * grown, 3 * sqrt(last->variance))) ||
        after.all - after.files + (after.files - before.files) < LEAST_BYTES) {
        resident.text = intern_format("%s.", text);
        return resident;
    }
    resident.cause = find_cause(before, after, figures, (double)last->allocated_bytes);
    resident.text = intern_format(
        is_change ? "%s. RSS outgrew the sites by %s. %s" : "%s. RSS exceeds the sites by %s. %s",
        text, BYTES(resident.untracked_bytes), cause_text(series, resident.cause));
    return resident;
}
