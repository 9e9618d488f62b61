#include "analysis/leak/series.h"

#include <math.h>
#include <stddef.h>

#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

#define BRIEF_SHARE 0.1 /* Of its parent's life so far. */

static int64_t bounded(double value)
{
    return value < 0x1p61 ? (int64_t)value : INT64_C(1) << 61;
}

static void record_change(struct series *series, uint32_t index)
{
    struct series_site *site = &series->sites.items[index];
    uint32_t point = series->points.count - 1;
    const int64_t now[HISTORY_FIELDS] = {site->live_bytes, bounded(sqrt(site->variance))};
    change_log_add(&site->history.changes, point, site->history.last, now, HISTORY_FIELDS);
    if (index >= series->tallies.count)
        return;
    int64_t tally[TALLY_FIELDS] = {bounded(site->variance), site->allocated_bytes,
                                   bounded(site->allocated_variance), site->smallest};
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++)
        tally[TALLY_BIRTHS + i] = bounded(series->ages[0].sites.items[index].bytes[i]);
    struct series_tally *kept = &series->tallies.items[index];
    change_log_add(&kept->changes, point, kept->last, tally, TALLY_FIELDS);
}

void series_add_history(const struct series *series, uint32_t site, double *live, double *variances)
{
    struct change_reader reader = change_log_read(&series->sites.items[site].history.changes);
    for (size_t point; (point = reader.next) < series->points.count;) {
        change_log_advance(&reader, point);
        double bytes = (double)reader.values[HISTORY_LIVE];
        double deviation = (double)reader.values[HISTORY_DEVIATION];
        for (; (bytes || deviation) && point < reader.next && point < series->points.count;
             point++) {
            live[point] += bytes;
            if (variances)
                variances[point] += deviation * deviation;
        }
    }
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
    for (size_t i = 0; i < details->birth_count; i++)
        births->bytes[i] += (float)details->births[i];
}

static void add_sample(struct series_site *site, struct series_births *births,
                       const struct sample *sample, const struct columns *columns)
{
    int64_t live = sample->values[columns->live_bytes];
    int64_t allocated = value_of(sample, columns->allocated_bytes);
    site->live_bytes += live;
    site->live_objects += value_of(sample, columns->live_objects);
    site->allocated_bytes += allocated;
    site->allocated_objects += value_of(sample, columns->allocated_objects);
    site->peak_bytes += value_of(sample, columns->peak_bytes);
    births->objects += (float)value_of(sample, columns->live_objects);
    if (allocated > live)
        births->freed += (float)(allocated - live);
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
        .rss = snapshot->memory.rss,
        .anonymous = snapshot->memory.anonymous,
        .profiler = snapshot->memory.profiler,
        .present_interval = snapshot->sampling.exact ? 0 : snapshot->sampling.interval ?: snapshot->sampling.max_interval,
        .interval = snapshot->sampling.exact ? 0 : snapshot->sampling.max_interval,
    };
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
    series->last = *snapshot;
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

/* Adds one sample's part. `site_of_id` gives a site of the series, plus 1. */
static void add_reach(struct series *series, const struct profile *profile,
                      const struct sample *sample, const struct map *site_of_id,
                      struct series_lost *lost, struct series_held *held)
{
    const struct reach *reach = sample->site->reach;
    lost->bytes += (double)sample->values[HEAP_LOST_SPACE];
    lost->objects += (double)sample->values[HEAP_LOST_OBJECTS];
    lost->variance += sample->variances[HEAP_LOST_SPACE];
    lost->indirect_bytes += (double)reach->indirect_bytes;
    lost->late_bytes += (double)reach->late_bytes;
    lost->probable_bytes += (double)reach->probably_bytes;
    lost->probable_objects += (double)reach->probably_objects;
    lost->hides_pointers |= reach->hides_pointers;
    if (reach->owner_count && !lost->owner_count) {
        struct lost_owner *owners =
            arena_allocate(&series->arena, reach->owner_count * sizeof(*owners));
        for (size_t i = 0; i < reach->owner_count; i++)
            owners[i] = (struct lost_owner){(int64_t)map_get(site_of_id, reach->owners[i].site) - 1,
                                            reach->owners[i].bytes};
        lost->owners = owners;
        lost->owner_count = reach->owner_count;
    }

    /* A scan measures mappings, but does not judge them. */
    double judged = sample->kind == KIND_MMAP ? 0 : (double)reach->scanned_bytes;
    double bytes = fmax(0, judged - (double)sample->values[HEAP_LOST_SPACE] -
                               (double)reach->probably_bytes - (double)reach->withdrawn_bytes);
    if (bytes > held->bytes) {
        size_t count = reach->holder.link_count;
        struct chain_link *chain =
            count ? arena_copy(&series->arena, reach->holder.chain, count * sizeof(*chain)) : NULL;
        for (size_t i = 0; i < count; i++)
            chain[i].site = chain[i].site ? (int64_t)map_get(site_of_id, chain[i].site) : 0;
        held->holder = reach->holder;
        held->holder.chain = chain;
        held->root_module = reach->holder.module == NO_MODULE
                                ? NULL
                                : profile->modules.items[reach->holder.module].path;
    }
    held->bytes += bytes;
    held->measured_bytes +=
        profile->snapshot.scan.knows_resident ? (double)reach->scanned_bytes : 0;
    held->resident_bytes += (double)reach->resident_bytes;
    held->pinned_bytes += (double)reach->pinned_bytes;
}

/* Call it before `series->last` moves on. Snapshots repeat a scan until there is a newer one. */
static void add_scan(struct series *series, const struct profile *profile, const uint32_t *site_of)
{
    const struct scan_summary *scan = &profile->snapshot.scan, *known = &series->last.scan;
    series->was_signalled |= scan->follows_signal || scan->skipped.cause == intern("signal");
    if (scan->cause == known->cause && scan->number == known->number &&
        scan->elapsed == known->elapsed)
        return;
    for (size_t i = 0; i < profile->modules.count; i++) {
        suppressions_add_module(&series->lost_suppressions, &profile->modules.items[i]);
        series->ignores_losses |= profile->modules.items[i].lsan.is_off;
        series->unread_setting = profile->modules.items[i].lsan.unread ?: series->unread_setting;
    }
    suppressions_add_known(&series->lost_suppressions);
    struct map site_of_id = {0};
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].site)
            *map_at(&site_of_id, profile->samples.items[i].site->id) = site_of[i] + 1;
    struct series_site *sites = series->sites.items;
    struct series_held *held = memory_zeroed(series->sites.count, sizeof(*held));
    for (size_t i = 0; i < series->sites.count; i++)
        sites[i].lost = (struct series_lost){.earlier_bytes = sites[i].lost.bytes};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (sample->site && sample->site->reach)
            add_reach(series, profile, sample, &site_of_id, &sites[site_of[i]].lost,
                      &held[site_of[i]]);
    }
    /* By the exit, destructors may have freed what a site held all run. */
    bool is_at_exit = scan->cause == intern("exit");
    for (size_t i = 0; i < series->sites.count; i++)
        if (!is_at_exit || held[i].bytes + sites[i].lost.bytes >= sites[i].held.bytes / 2)
            sites[i].held = held[i];
    free(held);
    map_free(&site_of_id);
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

static double size_of_code(const struct profile *profile)
{
    double bytes = 0;
    for (size_t i = 0; i < profile->modules.count; i++)
        if (!profile->modules.items[i].unloaded)
            bytes += (double)(profile->modules.items[i].end - profile->modules.items[i].start);
    return bytes;
}

struct error *series_add(struct series *series, const struct profile *profile, double file_time)
{
    struct columns columns;
    TRY(find_columns(profile, &columns));
    uint32_t *site_of = paths_add_profile(&series->paths, profile);
    known_stacks_learn(&series->known_stacks, profile, site_of);
    vector_extend(&series->sites, series->paths.list.count - series->sites.count);
    add_scan(series, profile, site_of);
    const struct series_point *point = add_point(series, profile, file_time);
    add_samples(series, profile, &columns, site_of);
    free(site_of);
    series->code_bytes = size_of_code(profile);
    series->has_variances = profile->has_variances;
    series->has_allocated = point->allocated_bytes > 0;
    series->has_peak = columns.peak_bytes >= 0;
    return NULL;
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
    if (point && series_ends_at_exit(series)) {
        struct change_reader reader = change_log_read(&site->history.changes);
        change_log_advance(&reader, point - 1);
        point -= live < (double)reader.values[HISTORY_LIVE];
        live = fmax(live, (double)reader.values[HISTORY_LIVE]);
    }
    const struct series_births *births = series_births_at(series, index, point);
    struct path_facts facts = {.live_bytes = live,
                               .allocated_bytes = series->has_allocated ? live + births->freed : 0,
                               .smallest = (double)site->smallest,
                               .largest = (double)site->largest};
    if (!site->largest && site->allocated_objects > 0)
        facts.smallest = facts.largest =
            (double)site->allocated_bytes / (double)site->allocated_objects;
    return facts;
}

void series_finish(struct series *series, const struct blame_rules *rules)
{
    struct path_facts *facts = memory_zeroed(series->sites.count, sizeof(*facts));
    for (size_t i = 0; i < series->sites.count; i++)
        facts[i] = facts_of(series, i);
    struct blame *blame = blame_learn(&series->paths, facts, rules);
    struct frame_list frames = {0};
    for (size_t i = 0; i < series->sites.count; i++) {
        paths_frames(&series->paths, i, &frames);
        series->sites.items[i].blamed = blame_frame(blame, frames.items, frames.count);
        series->sites.items[i].is_own = blame_is_own(blame, series_blamed_frame(series, i));
    }
    vector_free(&frames);
    blame_free(blame);
    free(facts);
}

bool series_is_brief_fork(const struct series *series)
{
    return series->last.forked > (1 - BRIEF_SHARE) * series->last.elapsed;
}

const struct frame *series_blamed_frame(const struct series *series, uint32_t site)
{
    const struct path *path = &series->paths.list.items[site];
    return &series->paths.frames.items[path->frames[series->sites.items[site].blamed]];
}

void series_free(struct series *series)
{
    for (size_t i = 0; i < series->sites.count; i++)
        vector_free(&series->sites.items[i].history.changes.bytes);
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
