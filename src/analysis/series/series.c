#include "analysis/series/series.h"

#include <math.h>

#include "analysis/leak/model.h"
#include "profile/runtimes/runtimes.h"
#include "util/intern.h"

/* Adds a field of the log, or its square, to `sums` at each point. */
static void add_field(const struct series *series, const struct change_log *log, size_t field,
                      bool is_squared, double *sums)
{
    struct change_reader reader = change_log_read(log);
    for (size_t point; sums && (point = reader.next) < series->points.count;) {
        change_log_advance(&reader, point);
        double value = (double)reader.values[field];
        for (; value && point < reader.next && point < series->points.count; point++)
            sums[point] += is_squared ? value * value : value;
    }
}

void series_add_history(const struct series *series, uint32_t index, double *live,
                        double *variances)
{
    const struct series_site *site = &series->sites.items[index];
    add_field(series, &site->history.changes, HISTORY_LIVE, false, live);
    add_field(series, &site->history.changes, HISTORY_DEVIATION, true, variances);
    add_field(series, &site->fates.changes, FATE_ASIDE, false, site->is_aside ? live : NULL);
}

void series_add_fates(const struct series *series, uint32_t index, double *freed, double *lost)
{
    const struct series_site *site = &series->sites.items[index];
    add_field(series, &site->fates.changes, FATE_FREED, false, freed);
    add_field(series, &site->fates.changes, FATE_LOST, false, site->lost.bytes ? lost : NULL);
}

static double field_at(const struct change_log *log, size_t field, size_t point)
{
    struct change_reader reader = change_log_read(log);
    change_log_advance(&reader, point);
    return (double)reader.values[field];
}

double series_bytes_at(const struct series *series, uint32_t index, size_t point)
{
    const struct series_site *site = &series->sites.items[index];
    return site->is_aside ? field_at(&site->fates.changes, FATE_ASIDE, point)
                          : field_at(&site->history.changes, HISTORY_LIVE, point);
}

/* RSS misses blocks that are never touched or that fill gaps, and the allocator misses an
 * interpreter's arenas and mappings. Each errs low, so the larger counts. */
double series_process_growth(const struct series *series, size_t from, size_t to)
{
    const struct series_point *points = series->points.items, *start = &points[from], *end = start,
                              *first = NULL, *last = NULL;
    for (const struct series_point *point = points; point <= &points[to]; point++) {
        end = point->memory.anonymous ? point : end;
        if (point->allocator_held) { /* Figures come seldom, so the last before the span count. */
            first = !first || point->allocator_elapsed <= start->elapsed ? point : first;
            last = point;
        }
    }
    double rate = 0;
    if (start->memory.anonymous && end->elapsed > start->elapsed)
        rate = ((double)(end->memory.anonymous - start->memory.anonymous) -
                (double)(end->memory.profiler - start->memory.profiler)) /
               (end->elapsed - start->elapsed);
    if (first && last->allocator_elapsed > first->allocator_elapsed)
        rate = fmax(rate, (double)(last->allocator_allocated - first->allocator_allocated) /
                              (last->allocator_elapsed - first->allocator_elapsed));
    return fmax(0, rate) * (points[to].elapsed - start->elapsed);
}

const struct series_births *series_births_at(const struct series *series, uint32_t site,
                                             size_t point)
{
    static const struct series_births nothing;
    size_t back = series->points.count - 1 - point;
    if (back >= COUNT_OF(series->ages))
        return NULL;
    return site < series->ages[back].sites.count ? &series->ages[back].sites.items[site] : &nothing;
}

bool series_ends_at_exit(const struct series *series)
{
    const char *trigger = series->points.items[series->points.count - 1].trigger;
    return !trigger || strcmp(trigger, "exit") == 0;
}

bool series_has_ended(const struct series *series)
{
    return series_ends_at_exit(series) || series->last.trigger == intern("killed") ||
           series->last.scan.cause == intern("exit");
}

const char *const series_ending_names[ENDING_COUNT] = {NULL, "exit", "killed", "crashed"};

enum ending series_ending(const struct series *series, const char **signal)
{
    static const char faults[] = "SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT SIGTRAP SIGSYS";
    const char *trigger = series->last.trigger, *reason = series->last.reason ?: "";
    const char *name = trigger == intern("killed") ? strstr(reason, "SIG") : NULL;
    name = name ? intern_bytes(name, strcspn(name, " ")) : NULL;
    if (signal)
        *signal = name;
    if (trigger != intern("killed"))
        return trigger == intern("exit") ? ENDING_EXIT : ENDING_NONE;
    /* A program that ends by a raw system call writes no last snapshot either. */
    return strstr(reason, "exited")       ? ENDING_EXIT
           : name && strstr(faults, name) ? ENDING_CRASHED
                                          : ENDING_KILLED;
}

/* Uses the live bytes from before the exit, since a teardown frees leaked blocks too. */
static struct path_facts facts_of(const struct series *series, uint32_t index)
{
    const struct series_site *site = &series->sites.items[index];
    size_t point = series->points.count - 1;
    double live = (double)site->live_bytes;
    if (point && series_has_ended(series)) {
        double before = field_at(&site->history.changes, HISTORY_LIVE, point - 1);
        point -= live < before;
        live = fmax(live, before);
    }
    double freed = field_at(&site->fates.changes, FATE_FREED, point);
    struct path_facts facts = {.live_bytes = live,
                               .allocated_bytes = series->has_allocated ? live + freed : 0,
                               .smallest = (double)site->smallest,
                               .largest = (double)site->largest};
    if (!site->largest && site->allocated_objects > 0)
        facts.smallest = facts.largest =
            (double)site->allocated_bytes / (double)site->allocated_objects;
    return facts;
}

/* Code without source, below code of the same module that has it, is a static library. */
static bool is_called_directly(const struct blame *blame, const struct frame_list *frames)
{
    const struct frame *leaf = frames->items;
    for (size_t i = 1; !leaf->file && i < frames->count; i++)
        if (frames->items[i].module == leaf->module && frames->items[i].file)
            return false;
    return blame_is_own(blame, leaf) && !runtime_of_frame(leaf);
}

static size_t blamed_level(const struct series *series, const struct blame *blame,
                           const uint32_t *indexes, size_t depth)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < depth; i++)
        vector_push(&frames, series->paths.frames.items[indexes[i]]);
    const size_t level = blame_frame_of_lead(blame, frames.items, frames.count);
    vector_free(&frames);
    return level;
}

/* Starts each lead's stack at the frame to blame, and names the maker of its owner. */
static void blame_leads(const struct series *series, const struct blame *blame,
                        struct series_leads *leads)
{
    for (struct series_lead *lead = leads->first; lead; lead = lead->next) {
        const size_t level = blamed_level(series, blame, lead->frames, lead->depth);
        const bool is_own = level < lead->depth &&
                            blame_is_own(blame, &series->paths.frames.items[lead->frames[level]]);
        lead->distance = is_own ? (uint32_t)level : UINT32_MAX;
        lead->frames += level;
        lead->depth -= level;
        if (lead->owner_depth) {
            const size_t maker = blamed_level(series, blame, lead->owner_frames, lead->owner_depth);
            lead->owner = series->paths.frames.items[lead->owner_frames[maker]].function;
        }
    }
}

void series_finish(struct series *series, const struct blame_rules *rules)
{
    struct path_facts *facts = memory_zeroed(series->sites.count, sizeof(*facts));
    for (size_t i = 0; i < series->sites.count; i++)
        facts[i] = facts_of(series, i);
    struct blame *blame = blame_learn(&series->paths, facts, rules);
    blame_learn_allocators(blame, &series->paths);
    struct frame_list frames = {0};
    for (size_t i = 0; i < series->sites.count; i++) {
        paths_frames(&series->paths, i, &frames);
        struct series_site *site = &series->sites.items[i];
        site->blamed = blame_frame(blame, frames.items, frames.count);
        const struct frame *blamed = &frames.items[site->blamed];
        blame_leads(series, blame, &site->lost.leads);
        blame_leads(series, blame, &site->held.leads);
        site->is_own = blame_is_own(blame, blamed);
        site->is_direct =
            series->paths.list.items[i].kind == KIND_MMAP && is_called_directly(blame, &frames);
        /* The user's own module may do all of the program's work while it is being imported. */
        site->is_import = false;
        for (size_t level = 0; series->last.scripts && level < frames.count && !site->is_import &&
                               !blame_is_own(blame, &frames.items[level]);
             level++)
            site->is_import = runtime_role_of(&frames.items[level]) == ROLE_IMPORTS;
    }
    vector_free(&frames);
    blame_free(blame);
    free(facts);
}

bool series_is_brief_fork(const struct series *series)
{
    const struct snapshot *last = &series->last;
    return last->forked && last->elapsed - last->forked < fmax(LEAST_SECONDS, SOME * last->elapsed);
}

const struct frame *series_blamed_frame(const struct series *series, uint32_t site)
{
    return series_frame(series, site, series->sites.items[site].blamed);
}
