/* Adds a snapshot to a series. */
#include "analysis/series/series.h"

#include <math.h>
#include <stddef.h>

#include "analysis/series/scans.h"
#include "profile/runtimes/runtimes.h"
#include "util/intern.h"
#include "util/text.h"

/* glibc may map blocks of this size. */
enum { SMALLEST_MAPPED_BLOCK = 128 << 10 };

static void record_change(struct series *series, uint32_t index)
{
    struct series_site *site = &series->sites.items[index];
    uint32_t point = series->points.count - 1;
    const int64_t now[HISTORY_FIELDS] = {site->live_bytes,
                                         change_log_bounded(sqrt(site->variance))};
    change_log_add(&site->history.changes, point, site->history.last, now, HISTORY_FIELDS);
    /* What was freed never falls, though an abridged snapshot may leave it out. */
    double freed = fmax(site->freed_bytes, (double)site->fates.last[FATE_FREED]);
    const int64_t fates[FATE_FIELDS] = {change_log_bounded(freed),
                                        change_log_bounded(site->lost.sampled_bytes),
                                        change_log_bounded(site->aside_bytes)};
    change_log_add(&site->fates.changes, point, site->fates.last, fates, FATE_FIELDS);
    if (index >= series->tallies.count)
        return;
    int64_t tally[TALLY_FIELDS] = {change_log_bounded(site->variance), site->allocated_bytes,
                                   change_log_bounded(site->allocated_variance), site->smallest};
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++)
        tally[TALLY_BIRTHS + i] = change_log_bounded(series->ages[0].sites.items[index].bytes[i]);
    struct series_tally *kept = &series->tallies.items[index];
    change_log_add(&kept->changes, point, kept->last, tally, TALLY_FIELDS);
}

/* Indexes of sample types; -1 for one that the profile lacks. */
struct columns {
    int live_bytes, live_objects, allocated_bytes, allocated_objects, peak_bytes;
};

static struct error *find_columns(const struct profile *profile, struct columns *columns)
{
    *columns = (struct columns){
        profile_find_type(profile, "inuse_space"), profile_find_type(profile, "inuse_objects"),
        profile_find_type(profile, "alloc_space"), profile_find_type(profile, "alloc_objects"),
        profile_find_type(profile, "peak_space")};
    const struct sample_type *only = &profile->types.items[profile->default_type];
    if (columns->live_bytes < 0 && strcmp(only->unit, "bytes") == 0 &&
        !text_starts_with(only->name, "alloc"))
        columns->live_bytes = (int)profile->default_type;
    if (columns->live_bytes < 0)
        return error_new("%s measures %s (%s), not live memory; give heap profiles",
                         profile->source, only->name, only->unit);
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].values[columns->live_bytes] < 0)
            return error_new("%s is a difference; give the snapshots themselves", profile->source);
    return NULL;
}

static int64_t value_of(const struct sample *sample, int column)
{
    return column < 0 ? 0 : sample->values[column];
}

static void add_details(struct series_site *site, struct series_births *births,
                        const struct site *details)
{
    if (details->smallest && (!site->smallest || details->smallest < site->smallest))
        site->smallest = details->smallest;
    if (details->largest > site->largest)
        site->largest = details->largest;
    for (size_t i = 0; i < details->lifetime_count; i++)
        if (__builtin_add_overflow(site->lifetimes[i], details->lifetimes[i], &site->lifetimes[i]))
            site->lifetimes[i] = INT64_MAX;
    const int64_t *aside = details->aside;
    site->is_aside |= aside[HEAP_ALLOC_SPACE] > 0;
    site->aside_bytes += (double)aside[HEAP_INUSE_SPACE];
    site->aside_allocations += (double)aside[HEAP_ALLOC_OBJECTS];
    site->freed_bytes += fmax(0, (double)(aside[HEAP_ALLOC_SPACE] - aside[HEAP_INUSE_SPACE]));
    births->objects += (float)aside[HEAP_INUSE_OBJECTS];
    for (size_t i = 0; i < details->birth_count; i++)
        births->bytes[i] += (float)details->births[i];
}

static void add_sample(struct series_site *site, struct series_births *births,
                       const struct sample *sample, const struct columns *columns)
{
    if (sample->site && sample->site->is_unsampled)
        return;
    site->is_sampled = true;
    int64_t live = sample->values[columns->live_bytes];
    int64_t allocated = value_of(sample, columns->allocated_bytes);
    site->live_bytes += live;
    site->live_objects += value_of(sample, columns->live_objects);
    site->allocated_bytes += allocated;
    site->allocated_objects += value_of(sample, columns->allocated_objects);
    site->peak_bytes += value_of(sample, columns->peak_bytes);
    births->objects += (float)value_of(sample, columns->live_objects);
    site->freed_bytes += fmax(0, (double)allocated - (double)live);
    if (sample->variances) {
        site->variance += sample->variances[columns->live_bytes];
        if (columns->peak_bytes >= 0)
            site->peak_variance += sample->variances[columns->peak_bytes];
        if (columns->allocated_bytes >= 0)
            site->allocated_variance += sample->variances[columns->allocated_bytes];
    }
    site->history.many_threads |= site->thread && site->thread != sample->thread;
    site->thread = site->history.many_threads ? NULL : sample->thread;
    if (sample->site)
        add_details(site, births, sample->site);
}

static size_t progress_index(struct series *series, const char *name)
{
    for (size_t i = 0; i < series->progress_names.count; i++)
        if (series->progress_names.items[i] == name)
            return i;
    vector_push(&series->progress_names, name);
    return series->progress_names.count - 1;
}

static void add_progress(struct series *series, const struct snapshot *snapshot,
                         struct series_point *point)
{
    int64_t *hits = arena_allocate(
        &series->arena, (series->progress_names.count + snapshot->progress.count) * sizeof(*hits));
    for (size_t i = 0; i < snapshot->progress.count; i++) {
        const struct progress_point *progress = &snapshot->progress.items[i];
        if (strcmp(progress->kind, "begin") != 0)
            hits[progress_index(series, progress->name)] = progress->count;
    }
    point->progress = hits;
    point->progress_count = series->progress_names.count;
}

/* Files written within this many seconds of each other were copied, not recorded. */
#define LEAST_FILE_GAP 0.02

static void set_time(struct series *series, const struct profile *profile, double file_time,
                     struct series_point *point)
{
    size_t index = point - series->points.items;
    if (!index) {
        series->clock = profile->snapshot.version ? SERIES_RECORDED : SERIES_FILE_TIMES;
        series->start_time = (profile->time ?: file_time) - profile->snapshot.elapsed;
    }
    double before = index ? point[-1].elapsed : 0;
    if (series->clock == SERIES_RECORDED) {
        /* The program has ended when the scan at exit begins, though `run` may take snapshots
         * until that is over. */
        const struct scan_summary *scan = &profile->snapshot.scan;
        bool has_ended = scan->cause == intern("exit") && scan->elapsed;
        point->taken = fmax(index ? point[-1].taken : 0, profile->snapshot.elapsed);
        point->elapsed = has_ended ? scan->elapsed : fmax(before, profile->snapshot.elapsed);
        for (size_t i = index; i && series->points.items[i - 1].elapsed > point->elapsed; i--)
            series->points.items[i - 1].elapsed = point->elapsed;
        return;
    }
    point->elapsed = (profile->time ?: file_time) - series->start_time;
    bool is_copied = point->elapsed < before || point->elapsed < LEAST_FILE_GAP * (double)index;
    if (series->clock == SERIES_FILE_TIMES && is_copied) {
        series->clock = SERIES_ORDER;
        for (size_t i = 0; i < index; i++)
            series->points.items[i].elapsed = series->points.items[i].taken = (double)i;
    }
    if (series->clock == SERIES_ORDER)
        point->elapsed = (double)index;
    point->taken = point->elapsed;
}

static struct series_point *add_point(struct series *series, const struct profile *profile,
                                      double file_time)
{
    const struct snapshot *snapshot = &profile->snapshot;
    struct series_point *point = vector_extend(&series->points, 1);
    *point = (struct series_point){
        .source = profile->source,
        .trigger = snapshot->trigger,
        .birth_width = snapshot->birth_width,
        .memory = snapshot->memory,
        .peak_bytes = snapshot->peak.bytes,
        .scan_elapsed = snapshot->scan.elapsed,
        .present_interval = snapshot->sampling.exact ? 0 : snapshot->sampling.interval ?: snapshot->sampling.max_interval,
        .interval = snapshot->sampling.exact ? 0 : snapshot->sampling.max_interval,
    };
    if (series->points.count > 1 && point->memory.rss && !point->memory.stacks)
        point->memory.shared = point[-1].memory.shared; /* Only the tool measures it. */
    if (!snapshot->version && profile->period > 1)
        point->present_interval = point->interval = profile->period;
    set_time(series, profile, file_time, point);
    bool is_stale = series->points.count > 1 && snapshot->allocator.elapsed > 0 &&
                    snapshot->allocator.elapsed <= series->last.allocator.elapsed;
    if (snapshot->allocator.held > 0 && snapshot->allocator.allocated >= 0 && !is_stale) {
        point->allocator_allocated = snapshot->allocator.allocated;
        point->allocator_elapsed = fmin(snapshot->allocator.elapsed ?: INFINITY, point->elapsed);
        point->allocator_held = snapshot->allocator.held;
    }
    add_progress(series, snapshot, point);
    struct activity_record activity = series->last.activity;
    series->last = *snapshot;
    if (!snapshot->activity.cpu) /* A process that has died tells nothing. */
        series->last.activity = activity;
    series->last.elapsed = series->clock == SERIES_RECORDED ? point->elapsed : snapshot->elapsed;
    memset(&series->last.progress, 0, sizeof(series->last.progress));
    return point;
}

static struct series_births *start_ages(struct series *series, double width)
{
    struct series_ages spare = series->ages[COUNT_OF(series->ages) - 1];
    memmove(series->ages + 1, series->ages, sizeof(series->ages) - sizeof(spare));
    spare.width = width;
    for (; spare.listed.count; spare.listed.count--)
        spare.sites.items[spare.listed.items[spare.listed.count - 1]] = (struct series_births){0};
    vector_extend(&spare.sites, series->sites.count - spare.sites.count);
    series->ages[0] = spare;
    return spare.sites.items;
}

/* Only the sites that this snapshot or the one before has rows for can have changed. */
static void add_samples(struct series *series, const struct profile *profile,
                        const struct columns *columns, const uint32_t *site_of)
{
    struct series_point *point = &series->points.items[series->points.count - 1];
    struct series_births *births = start_ages(series, profile->snapshot.birth_width);
    const struct series_ages *before = &series->ages[1];
    vector_append(&series->ages[0].listed, site_of, profile->samples.count);
    for (size_t i = 0; i < before->listed.count; i++) {
        struct series_site *site = &series->sites.items[before->listed.items[i]];
        memset(site, 0, offsetof(struct series_site, lost));
    }
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        struct series_site *site = &series->sites.items[site_of[i]];
        double variance = site->variance;
        add_sample(site, &births[site_of[i]], sample, columns);
        if (!profile->has_variances)
            site->variance = (double)site->live_bytes * (double)point->interval;
        point->variance += site->variance - variance;
        point->live_bytes += sample->values[columns->live_bytes];
        if (sample->site && sample->kind == KIND_MALLOC &&
            sample->site->largest < SMALLEST_MAPPED_BLOCK &&
            (!profile->snapshot.scripts ||
             sample->site->smallest > profile->snapshot.scripts->largest_small_object))
            point->arena_bytes += sample->values[columns->live_bytes];
        point->live_objects += value_of(sample, columns->live_objects);
        point->allocated_bytes += value_of(sample, columns->allocated_bytes);
    }
    if (series->keeps_tallies && (point->interval || profile->snapshot.sampling.mode))
        vector_extend(&series->tallies, series->sites.count - series->tallies.count);
    for (size_t i = 0; i < profile->samples.count; i++)
        record_change(series, site_of[i]);
    for (size_t i = 0; i < before->listed.count; i++)
        record_change(series, before->listed.items[i]);
}

static void note_modules(struct series *series, const struct profile *profile)
{
    series->code_bytes = series->data_bytes = 0;
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        series->code_bytes += module->unloaded ? 0 : (double)(module->end - module->start);
        series->data_bytes += module->unloaded ? 0 : (double)module->data_bytes;
        series->program = module->main ? module->path : series->program;
    }
}

struct error *series_add(struct series *series, const struct profile *profile, double file_time)
{
    struct columns columns;
    TRY(find_columns(profile, &columns));
    uint32_t *site_of = paths_add_profile(&series->paths, profile);
    known_stacks_learn(&series->known_stacks, profile, site_of);
    vector_extend(&series->sites, series->paths.list.count - series->sites.count);
    scans_add(series, profile, site_of);
    const struct series_point *point = add_point(series, profile, file_time);
    add_samples(series, profile, &columns, site_of);
    free(site_of);
    note_modules(series, profile);
    series->has_variances = profile->has_variances;
    series->has_allocated = point->allocated_bytes > 0;
    series->has_peak = columns.peak_bytes >= 0;
    return NULL;
}

void series_free(struct series *series)
{
    for (size_t i = 0; i < series->sites.count; i++) {
        vector_free(&series->sites.items[i].history.changes.bytes);
        vector_free(&series->sites.items[i].fates.changes.bytes);
    }
    for (size_t i = 0; i < series->tallies.count; i++)
        vector_free(&series->tallies.items[i].changes.bytes);
    for (size_t i = 0; i < COUNT_OF(series->ages); i++) {
        vector_free(&series->ages[i].sites);
        vector_free(&series->ages[i].listed);
    }
    vector_free(&series->tallies);
    known_stacks_free(&series->known_stacks);
    suppressions_free(&series->lost_suppressions);
    vector_free(&series->sites);
    vector_free(&series->points);
    vector_free(&series->progress_names);
    paths_free(&series->paths);
    arena_free(&series->arena);
    *series = (struct series){0};
}
