#include "analysis/leak/series.h"

#include <math.h>
#include <stddef.h>

#include "analysis/leak/model.h"
#include "analysis/runtimes.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

/* Python's own allocator takes blocks up to the first size, and glibc may map those of the second.
 */
enum { LARGEST_PYTHON_OBJECT = 512, SMALLEST_MAPPED_BLOCK = 128 << 10 };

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
    const int64_t fates[FATE_FIELDS] = {bounded(site->freed_bytes), bounded(site->lost.bytes),
                                        bounded(site->aside_bytes)};
    change_log_add(&site->fates.changes, point, site->fates.last, fates, FATE_FIELDS);
    if (index >= series->tallies.count)
        return;
    int64_t tally[TALLY_FIELDS] = {bounded(site->variance), site->allocated_bytes,
                                   bounded(site->allocated_variance), site->smallest};
    for (size_t i = 0; i < SNAPSHOT_BIRTH_BUCKETS; i++)
        tally[TALLY_BIRTHS + i] = bounded(series->ages[0].sites.items[index].bytes[i]);
    struct series_tally *kept = &series->tallies.items[index];
    change_log_add(&kept->changes, point, kept->last, tally, TALLY_FIELDS);
}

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

/* RSS misses blocks that are never touched or that fill gaps, and the allocator misses Python's
 * arenas and mappings. Each errs low, so the larger counts. */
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
    site->freed_bytes += fmax(0, (double)(aside[HEAP_ALLOC_SPACE] - aside[HEAP_INUSE_SPACE]));
    births->objects += (float)aside[HEAP_INUSE_OBJECTS];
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
    held->depth = reach->depth > held->depth ? reach->depth : held->depth;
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
    series->earlier_scan_elapsed = known->elapsed;
    series->signal_elapsed =
        scan->cause == intern("signal") ? scan->elapsed : series->signal_elapsed;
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
    /* By the exit, the program may have freed or dropped what a site held all run. */
    bool is_at_exit = scan->cause == intern("exit");
    for (size_t i = 0; i < series->sites.count; i++)
        if (!is_at_exit || (held[i].bytes >= MOST * sites[i].held.bytes &&
                            held[i].measured_bytes >= MOST * sites[i].held.measured_bytes))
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
        if (sample->site && sample->kind == KIND_MALLOC &&
            sample->site->largest < SMALLEST_MAPPED_BLOCK &&
            (!profile->snapshot.has_python || sample->site->smallest > LARGEST_PYTHON_OBJECT))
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
    add_scan(series, profile, site_of);
    const struct series_point *point = add_point(series, profile, file_time);
    add_samples(series, profile, &columns, site_of);
    free(site_of);
    note_modules(series, profile);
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

static uint64_t hash_of_path(const struct series *series, uint32_t site)
{
    const struct path *path = &series->paths.list.items[site];
    uint64_t hash = path->kind;
    for (size_t i = 0; i < path->depth; i++) {
        const struct frame *frame = &series->paths.frames.items[path->frames[i]];
        hash = map_hash(map_hash(hash ^ (uintptr_t)frame->function) + frame->line);
    }
    return hash;
}

/* A loss is inherited if the parent has it too, and its blocks are older than the fork. The totals
 * also count blocks without samples, of which the same share is taken. */
void series_set_parent(struct series *series, const struct series *parent)
{
    series->parent = parent;
    struct scan_summary *scan = &series->last.scan;
    if (!parent || !series->last.forked || !scan->lost_bytes)
        return;
    struct map lost_of_path = {0};
    for (uint32_t i = 0; i < parent->sites.count; i++)
        *map_at(&lost_of_path, hash_of_path(parent, i)) +=
            bounded(parent->sites.items[i].lost.bytes);
    double before = 0, after = 0;
    for (uint32_t i = 0; i < series->sites.count; i++) {
        struct series_lost *lost = &series->sites.items[i].lost;
        double old = 0;
        for (size_t j = 0; j < SNAPSHOT_BIRTH_BUCKETS; j++)
            if ((double)j * series->ages->width <= series->last.forked)
                old += series->ages->sites.items[i].bytes[j];
        double inherited = fmin(old, (double)map_get(&lost_of_path, hash_of_path(series, i)));
        double own =
            lost->bytes - inherited > TRIFLE * lost->bytes ? 1 - inherited / lost->bytes : 0;
        before += lost->bytes;
        lost->inherited_bytes = (1 - own) * lost->bytes;
        after += lost->bytes *= own;
        lost->objects *= own;
        lost->variance *= own;
        lost->indirect_bytes *= own;
        lost->late_bytes *= own;
    }
    map_free(&lost_of_path);
    double share =
        before ? after / before
               : fmax(0, 1 - (double)parent->last.scan.lost_bytes / (double)scan->lost_bytes);
    scan->lost_blocks = bounded(share * (double)scan->lost_blocks);
    scan->lost_bytes = bounded(share * (double)scan->lost_bytes);
    scan->sampled_lost_bytes = bounded(share * (double)scan->sampled_lost_bytes);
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
        struct series_site *site = &series->sites.items[i];
        site->blamed = blame_frame(blame, frames.items, frames.count);
        const struct frame *blamed = &frames.items[site->blamed];
        site->is_own = blame_is_own(blame, blamed);
        site->is_direct = blame_is_own(blame, frames.items) &&
                          (frames.items->file || !blamed->file) && !runtime_of_frame(frames.items);
        /* The user's own module may do all of the program's work while it is being imported. */
        site->is_import = false;
        for (size_t level = 0; series->last.has_python && level < frames.count &&
                               !site->is_import && !blame_is_own(blame, &frames.items[level]);
             level++)
            site->is_import = runtime_frame_imports(&frames.items[level]);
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
    const struct path *path = &series->paths.list.items[site];
    return &series->paths.frames.items[path->frames[series->sites.items[site].blamed]];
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
