#include "codec/heap/heap_records.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>

#include "profile/python_frames.h"
#include "util/intern.h"

enum { MOST_GROUP_NUMBERS = 192 };

enum field_type { COUNT, SECONDS, FLAG, TEXT, ADDRESS };

struct field {
    const char *record, *key;
    enum field_type type;
    size_t offset;
};

#define SNAPSHOT(member) offsetof(struct profile, snapshot.member)
static const struct field profile_fields[] = {
    {"heapsamp", "version", COUNT, SNAPSHOT(version)},
    {"heapsamp", "run", TEXT, SNAPSHOT(run)},
    {"heapsamp", "pid", COUNT, SNAPSHOT(pid)},
    {"heapsamp", "parent", COUNT, SNAPSHOT(parent)},
    {"heapsamp", "started", COUNT, SNAPSHOT(started)},
    {"heapsamp", "number", COUNT, SNAPSHOT(number)},
    {"heapsamp", "trigger", TEXT, SNAPSHOT(trigger)},
    {"heapsamp", "time", SECONDS, offsetof(struct profile, time)},
    {"heapsamp", "elapsed", SECONDS, SNAPSHOT(elapsed)},
    {"heapsamp", "forked", SECONDS, SNAPSHOT(forked)},
    {"reason", "text", TEXT, SNAPSHOT(reason)},
    {"command", "line", TEXT, SNAPSHOT(command)},
    {"sampling", "mode", TEXT, SNAPSHOT(sampling.mode)},
    {"sampling", "interval", COUNT, SNAPSHOT(sampling.interval)},
    {"sampling", "max_interval", COUNT, SNAPSHOT(sampling.max_interval)},
    {"sampling", "exact", FLAG, SNAPSHOT(sampling.exact)},
    {"sampling", "samples", COUNT, SNAPSHOT(sampling.samples)},
    {"sampling", "depth", COUNT, SNAPSHOT(sampling.depth)},
    {"sampling", "unwinder", TEXT, SNAPSHOT(sampling.unwinder)},
    {"sampling", "malloc", FLAG, SNAPSHOT(sampling.records_malloc)},
    {"sampling", "mmap", FLAG, SNAPSHOT(sampling.records_mmap)},
    {"sampling", "attached", FLAG, SNAPSHOT(sampling.is_attached)},
    {"drops", "samples", COUNT, SNAPSHOT(drops.samples)},
    {"drops", "frees", COUNT, SNAPSHOT(drops.frees)},
    {"drops", "shortened", COUNT, SNAPSHOT(drops.shortened)},
    {"drops", "snapshots", COUNT, SNAPSHOT(drops.snapshots)},
    {"drops", "modules", COUNT, SNAPSHOT(drops.modules)},
    {"drops", "hooks", COUNT, SNAPSHOT(drops.hooks)},
    {"memory", "rss", COUNT, SNAPSHOT(memory.rss)},
    {"memory", "anonymous", COUNT, SNAPSHOT(memory.anonymous)},
    {"memory", "profiler", COUNT, SNAPSHOT(memory.profiler)},
    {"allocator", "name", TEXT, SNAPSHOT(allocator.name)},
    {"allocator", "allocated", COUNT, SNAPSHOT(allocator.allocated)},
    {"allocator", "held", COUNT, SNAPSHOT(allocator.held)},
    {"allocator", "elapsed", SECONDS, SNAPSHOT(allocator.elapsed)},
    {"peak", "bytes", COUNT, SNAPSHOT(peak.bytes)},
    {"peak", "elapsed", SECONDS, SNAPSHOT(peak.elapsed)},
    {"activity", "age", SECONDS, SNAPSHOT(activity.age)},
    {"activity", "cpu", SECONDS, SNAPSHOT(activity.cpu)},
    {"activity", "queued", SECONDS, SNAPSHOT(activity.queued)},
    {"activity", "waits", COUNT, SNAPSHOT(activity.waits)},
    {"activity", "preemptions", COUNT, SNAPSHOT(activity.preemptions)},
    {"activity", "disk_bytes", COUNT, SNAPSHOT(activity.disk_bytes)},
    {"activity", "pipe_bytes", COUNT, SNAPSHOT(activity.pipe_bytes)},
    {"activity", "peak_rss", COUNT, SNAPSHOT(activity.peak_rss)},
    {"activity", "listens", FLAG, SNAPSHOT(activity.listens)},
    {"scan", "cause", TEXT, SNAPSHOT(scan.cause)},
    {"scan", "follows_signal", FLAG, SNAPSHOT(scan.follows_signal)},
    {"scan", "number", COUNT, SNAPSHOT(scan.number)},
    {"scan", "elapsed", SECONDS, SNAPSHOT(scan.elapsed)},
    {"scan", "pause", SECONDS, SNAPSHOT(scan.pause)},
    {"scan", "duration", SECONDS, SNAPSHOT(scan.duration)},
    {"scan", "blocks", COUNT, SNAPSHOT(scan.blocks)},
    {"scan", "bytes", COUNT, SNAPSHOT(scan.bytes)},
    {"scan", "lost_blocks", COUNT, SNAPSHOT(scan.lost_blocks)},
    {"scan", "lost_bytes", COUNT, SNAPSHOT(scan.lost_bytes)},
    {"scan", "sampled_lost_bytes", COUNT, SNAPSHOT(scan.sampled_lost_bytes)},
    {"scan", "resident", FLAG, SNAPSHOT(scan.knows_resident)},
    {"scan_skipped", "cause", TEXT, SNAPSHOT(scan.skipped.cause)},
    {"scan_skipped", "reason", TEXT, SNAPSHOT(scan.skipped.reason)},
    {"scan_skipped", "elapsed", SECONDS, SNAPSHOT(scan.skipped.elapsed)},
    {"births", "width", SECONDS, SNAPSHOT(birth_width)},
    {0},
};

static const struct field progress_fields[] = {
    {"progress", "kind", TEXT, offsetof(struct progress_point, kind)},
    {"progress", "count", COUNT, offsetof(struct progress_point, count)},
    {"progress", "name", TEXT, offsetof(struct progress_point, name)},
    {0},
};

static const struct field reach_fields[] = {
    {"reach", "scanned", COUNT, offsetof(struct reach, scanned_bytes)},
    {"reach", "indirect", COUNT, offsetof(struct reach, indirect_bytes)},
    {"reach", "late", COUNT, offsetof(struct reach, late_bytes)},
    {"reach", "resident", COUNT, offsetof(struct reach, resident_bytes)},
    {"reach", "pinned", COUNT, offsetof(struct reach, pinned_bytes)},
    {"reach", "name", TEXT, offsetof(struct reach, holder.name)},
    {"reach", "address", ADDRESS, offsetof(struct reach, holder.address)},
    {0},
};

struct module_record {
    struct module module;
    int64_t id;
    const char *text;
    bool loaded;
};

#define MODULE(member) offsetof(struct module_record, member)
static const struct field module_fields[] = {
    {"module", "id", COUNT, MODULE(id)},
    {"module", "start", ADDRESS, MODULE(module.start)},
    {"module", "end", ADDRESS, MODULE(module.end)},
    {"module", "bias", ADDRESS, MODULE(module.bias)},
    {"module", "text", TEXT, MODULE(text)},
    {"module", "loaded", FLAG, MODULE(loaded)},
    {"module", "main", FLAG, MODULE(module.main)},
    {"module", "build_id", TEXT, MODULE(module.build_id)},
    {"module", "path", TEXT, MODULE(module.path)},
    {"module", "size", COUNT, MODULE(module.size)},
    {"module", "mtime", COUNT, MODULE(module.mtime)},
    {0},
};

struct python_frame_record {
    int64_t id, line;
    const char *function, *file;
};

static const struct field python_frame_fields[] = {
    {"python_frame", "id", COUNT, offsetof(struct python_frame_record, id)},
    {"python_frame", "line", COUNT, offsetof(struct python_frame_record, line)},
    {"python_frame", "function", TEXT, offsetof(struct python_frame_record, function)},
    {"python_frame", "file", TEXT, offsetof(struct python_frame_record, file)},
    {0},
};

/* Undoes %XX. NULL for an empty value. */
static const char *decode_text(struct cursor value)
{
    if (!memchr(value.at, '%', cursor_size(value)))
        return cursor_done(value) ? NULL : intern_bytes(value.at, cursor_size(value));
    char *text = memory_zeroed(cursor_size(value) + 1, 1), *out = text;
    while (!cursor_done(value)) {
        bool escaped = *value.at == '%' && cursor_size(value) >= 3 &&
                       cursor_hex_digit(value.at[1]) >= 0 && cursor_hex_digit(value.at[2]) >= 0;
        *out++ = escaped ? cursor_hex_digit(value.at[1]) * 16 + cursor_hex_digit(value.at[2])
                         : *value.at;
        value.at += escaped ? 3 : 1;
    }
    const char *decoded = intern_optional(text);
    free(text);
    return decoded;
}

/* The limits of these parsers keep sums and conversions to nanoseconds from overflowing. */
static bool parse_count(struct cursor value, int64_t *count)
{
    return cursor_signed(&value, count) && cursor_done(value) && *count >= 0 &&
           *count <= INT64_C(1) << 61;
}

static bool parse_real(struct cursor value, double most, double *real)
{
    return cursor_real(&value, real) && cursor_done(value) && *real >= 0 && *real <= most;
}

static bool parse_variance(struct cursor value, double *variance)
{
    return cursor_done(value) || parse_real(value, 1e60, variance);
}

static bool parse_field(enum field_type type, struct cursor value, void *target)
{
    switch (type) {
    case COUNT:
        return parse_count(value, target);
    case SECONDS:
        return parse_real(value, 9e9, target);
    case FLAG:
        *(bool *)target = cursor_equals(value, "1");
        return *(bool *)target || cursor_equals(value, "0");
    case TEXT:
        *(const char **)target = decode_text(value);
        return true;
    case ADDRESS:
        return cursor_hex(&value, target) && cursor_done(value);
    }
    return false;
}

static bool next_pair(struct cursor *line, struct cursor *key, struct cursor *value)
{
    *value = cursor_word(line);
    bool found = !cursor_done(*value);
    *key = cursor_until(value, '=');
    return found;
}

static struct error *bad_value(const struct heap_records *records, struct cursor key)
{
    return lines_error(records->lines, "the value of '%.*s' is malformed or out of range",
                       (int)cursor_size(key), key.at);
}

static struct error *read_fields(const struct heap_records *records, struct cursor record,
                                 struct cursor line, const struct field *fields, void *target)
{
    for (struct cursor key, value; next_pair(&line, &key, &value);)
        for (const struct field *field = fields; field->key; field++)
            if (cursor_equals(record, field->record) && cursor_equals(key, field->key) &&
                !parse_field(field->type, value, (char *)target + field->offset))
                return bad_value(records, key);
    return NULL;
}

static struct error *read_first(struct heap_records *records, struct cursor record,
                                struct cursor line)
{
    struct profile *profile = records->profile;
    struct error *error = read_fields(records, record, line, profile_fields, profile);
    if (profile->snapshot.version > SNAPSHOT_VERSION) {
        error_free(error);
        return lines_error(records->lines,
                           "the snapshot has format version %" PRId64
                           ", and this heapsamp reads up to %d; use a newer heapsamp",
                           profile->snapshot.version, SNAPSHOT_VERSION);
    }
    TRY(error);
    if (!profile->snapshot.version)
        return bad_value(records, cursor_of("version"));
    profile_add_type(profile, "peak_space", "bytes");
    profile->has_variances = true;
    profile->snapshot.allocator.allocated = profile->snapshot.allocator.held = -1;
    return NULL;
}

static const char *lower_case(const char *text)
{
    char *copy = memory_copy(text, strlen(text));
    for (char *at = copy; *at; at++)
        *at = tolower((unsigned char)*at);
    text = intern(copy);
    free(copy);
    return text;
}

static struct error *read_module(struct heap_records *records, struct cursor record,
                                 struct cursor line)
{
    struct module_record read = {.module.bias = UINT64_MAX, .loaded = true};
    TRY(read_fields(records, record, line, module_fields, &read));
    struct module *module = &read.module;
    module->has_bias = module->bias != UINT64_MAX;
    module->unloaded = !read.loaded;
    if (module->build_id)
        module->build_id = lower_case(module->build_id);
    if (read.text) {
        struct cursor text = cursor_of(read.text);
        uint64_t start, end, offset = 0;
        if (!parse_field(ADDRESS, cursor_until(&text, ','), &start) ||
            !parse_field(ADDRESS, cursor_until(&text, ','), &end) ||
            !(cursor_done(text) || cursor_hex(&text, &offset)))
            return bad_value(records, cursor_of("text"));
        /* Code may also lie in later segments, as in a binary that BOLT has rearranged. */
        if (start < end) {
            module->start = start;
            module->end = end > module->end ? end : module->end;
            module->offset = offset;
        }
    }
    *map_at(&records->module_of_id, read.id) = 1 + profile_add_module(records->profile, module);
    return NULL;
}

static struct error *read_python_frame(struct heap_records *records, struct cursor record,
                                       struct cursor line)
{
    struct python_frame_record read = {0};
    TRY(read_fields(records, record, line, python_frame_fields, &read));
    if (read.line > UINT32_MAX)
        return bad_value(records, cursor_of("line"));
    records->profile->snapshot.has_python = true;
    *map_at(&records->python.location_of_id, read.id) =
        1 + python_frames_add(records->profile, read.function ?: intern("?"), read.file, read.line);
    return NULL;
}

static bool parse_list(struct cursor value, size_t most, struct arena *arena, const int64_t **list,
                       uint32_t *count)
{
    int64_t numbers[SNAPSHOT_BIRTH_BUCKETS];
    for (*count = 0; !cursor_done(value); ++*count)
        if (*count == most || !parse_count(cursor_until(&value, ','), &numbers[*count]))
            return false;
    *list = arena_copy(arena, numbers, *count * sizeof(*numbers));
    return true;
}

/* A name from a later release reads as `otherwise`. */
static uint8_t find_name(struct cursor value, const char *const *names, uint8_t count,
                         uint8_t otherwise)
{
    for (uint8_t i = 0; i < count; i++)
        if (cursor_equals(value, names[i]))
            return i;
    return otherwise;
}

static bool parse_unloaded(struct heap_records *records, struct cursor value, uint32_t depth)
{
    while (!cursor_done(value)) {
        struct unloaded_frame frame = {.sample = records->profile->samples.count - 1};
        if (!cursor_unsigned(&value, &frame.level) || !cursor_take_byte(&value, ':') ||
            !cursor_unsigned(&value, &frame.module_id) || frame.level >= depth)
            return false;
        vector_push(&records->unloaded, frame);
        cursor_take_byte(&value, ',');
    }
    return true;
}

static bool parse_site_field(struct heap_records *records, struct sample *sample, struct cursor key,
                             struct cursor value)
{
    static const int row_order[] = {HEAP_INUSE_OBJECTS, HEAP_INUSE_SPACE, HEAP_ALLOC_OBJECTS,
                                    HEAP_ALLOC_SPACE};
    struct site *site = sample->site;
    struct arena *arena = &records->profile->arena;
    if (cursor_equals(key, "id"))
        return parse_count(value, &site->id);
    if (cursor_equals(key, "peak"))
        return parse_count(cursor_until(&value, ','), &sample->values[HEAP_PEAK_SPACE]) &&
               parse_variance(cursor_until(&value, ','), &sample->variances[HEAP_PEAK_SPACE]);
    if (cursor_equals(key, "sizes"))
        return parse_count(cursor_until(&value, ','), &site->smallest) &&
               (cursor_done(value) || parse_count(value, &site->largest));
    if (cursor_equals(key, "births"))
        return parse_list(value, SNAPSHOT_BIRTH_BUCKETS, arena, &site->births, &site->birth_count);
    if (cursor_equals(key, "lifetimes"))
        return parse_list(value, SNAPSHOT_LIFETIME_BUCKETS, arena, &site->lifetimes,
                          &site->lifetime_count);
    if (cursor_equals(key, "unloaded"))
        return parse_unloaded(records, value, sample->depth);
    if (cursor_equals(key, "python"))
        return python_records_place(&records->python, records->profile, value);
    if (cursor_equals(key, "variance")) {
        for (size_t i = 0; i < COUNT_OF(row_order); i++)
            if (!parse_variance(cursor_until(&value, ','), &sample->variances[row_order[i]]))
                return false;
    } else if (cursor_equals(key, "thread")) {
        sample->thread = decode_text(value);
    } else if (cursor_equals(key, "kind")) {
        sample->kind = find_name(value, profile_kind_names, KIND_COUNT, KIND_MALLOC);
    } else if (cursor_equals(key, "cut")) {
        sample->cut = find_name(value, profile_cut_names, CUT_COUNT, CUT_UNWIND);
    }
    return true;
}

static void give_site(struct profile *profile, struct sample *sample)
{
    if (!sample->site)
        sample->site = arena_allocate(&profile->arena, sizeof(*sample->site));
}

static struct error *read_site(struct heap_records *records, struct cursor line)
{
    struct profile *profile = records->profile;
    if (!profile->samples.count)
        return lines_error(records->lines, "a site record has no row above it");
    struct sample *sample = &profile->samples.items[profile->samples.count - 1];
    give_site(profile, sample);
    for (struct cursor key, value; next_pair(&line, &key, &value);)
        if (!parse_site_field(records, sample, key, value))
            return bad_value(records, key);
    return NULL;
}

static struct error *read_scan(struct heap_records *records, struct cursor record,
                               struct cursor line)
{
    struct profile *profile = records->profile;
    if (profile->samples.count || profile->snapshot.scan.cause)
        return lines_error(records->lines, "a scan record must come once, before the rows");
    TRY(read_fields(records, record, line, profile_fields, profile));
    if (!profile->snapshot.scan.cause)
        return bad_value(records, cursor_of("cause"));
    profile_add_type(profile, "lost_objects", "count");
    profile_add_type(profile, "lost_space", "bytes");
    return NULL;
}

/* Reads a list of groups such as "1:48,2:16" into structures that are `width` counts each. */
static const void *parse_groups(struct cursor value, size_t width, struct arena *arena,
                                uint32_t *count)
{
    int64_t numbers[MOST_GROUP_NUMBERS];
    size_t used = 0;
    for (*count = 0; !cursor_done(value); ++*count) {
        struct cursor group = cursor_until(&value, ',');
        for (size_t i = 0; i < width; i++)
            if (used == COUNT_OF(numbers) ||
                !parse_count(cursor_until(&group, ':'), &numbers[used++]))
                return NULL;
    }
    return used ? arena_copy(arena, numbers, used * sizeof(*numbers)) : NULL;
}

static bool parse_reach_field(struct heap_records *records, struct sample *sample,
                              struct cursor key, struct cursor value)
{
    struct reach *reach = sample->site->reach;
    struct arena *arena = &records->profile->arena;
    if (cursor_equals(key, "lost"))
        return parse_count(cursor_until(&value, ','), &sample->values[HEAP_LOST_OBJECTS]) &&
               parse_count(cursor_until(&value, ','), &sample->values[HEAP_LOST_SPACE]) &&
               parse_variance(cursor_until(&value, ','), &sample->variances[HEAP_LOST_OBJECTS]) &&
               parse_variance(cursor_until(&value, ','), &sample->variances[HEAP_LOST_SPACE]);
    if (cursor_equals(key, "chain"))
        return (reach->holder.chain = parse_groups(value, 3, arena, &reach->holder.link_count));
    if (cursor_equals(key, "owners"))
        return (reach->owners = parse_groups(value, 2, arena, &reach->owner_count));
    if (cursor_equals(key, "module")) {
        int64_t id;
        uint64_t known = parse_count(value, &id) ? map_get(&records->module_of_id, id) : 0;
        reach->holder.module = known - 1;
        return known;
    }
    if (cursor_equals(key, "root"))
        reach->holder.kind = find_name(value, profile_root_names, ROOT_COUNT, ROOT_MAPPING);
    return true;
}

static struct error *read_reach(struct heap_records *records, struct cursor record,
                                struct cursor line)
{
    struct profile *profile = records->profile;
    if (!profile->samples.count || !profile->snapshot.scan.cause)
        return lines_error(records->lines, "a reach record needs a scan and a row above it");
    struct sample *sample = &profile->samples.items[profile->samples.count - 1];
    give_site(profile, sample);
    sample->site->reach = arena_copy(&profile->arena, &(struct reach){.holder.module = NO_MODULE},
                                     sizeof(struct reach));
    TRY(read_fields(records, record, line, reach_fields, sample->site->reach));
    for (struct cursor key, value; next_pair(&line, &key, &value);)
        if (!parse_reach_field(records, sample, key, value))
            return bad_value(records, key);
    return NULL;
}

struct error *heap_records_read(struct heap_records *records, struct cursor line)
{
    struct profile *profile = records->profile;
    struct cursor record = cursor_word(&line);
    if (cursor_equals(record, "heapsamp")) {
        bool first = !profile->snapshot.version && !profile->samples.count;
        return first ? read_first(records, record, line) : NULL;
    }
    if (!profile->snapshot.version)
        return NULL;
    if (cursor_equals(record, "site"))
        return read_site(records, line);
    if (cursor_equals(record, "scan"))
        return read_scan(records, record, line);
    if (cursor_equals(record, "reach"))
        return read_reach(records, record, line);
    if (cursor_equals(record, "module"))
        return read_module(records, record, line);
    if (cursor_equals(record, "python_frame"))
        return read_python_frame(records, record, line);
    if (cursor_equals(record, "progress")) {
        struct progress_point point = {0};
        TRY(read_fields(records, record, line, progress_fields, &point));
        if (point.kind && point.name)
            vector_push(&profile->snapshot.progress, point);
        return NULL;
    }
    records->ended = cursor_equals(record, "end");
    return read_fields(records, record, line, profile_fields, profile);
}

struct error *heap_records_finish(struct heap_records *records)
{
    struct profile *profile = records->profile;
    profile->period = profile->snapshot.sampling.interval;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        sample->exact = profile->snapshot.sampling.exact || sample->kind == KIND_MMAP ||
                        sample->kind == KIND_THREAD;
        give_site(profile, sample);
    }
    for (size_t i = 0; i < records->unloaded.count; i++) {
        const struct unloaded_frame *frame = &records->unloaded.items[i];
        uint64_t module = map_get(&records->module_of_id, frame->module_id);
        if (!module)
            return error_new("%s: a site names module %" PRIu64 ", which the file does not list",
                             records->lines->name, frame->module_id);
        /* No other sample shares a row's stack yet. */
        uint32_t *location = (uint32_t *)&profile->samples.items[frame->sample].stack[frame->level];
        uint64_t address = profile->locations.items[*location].address;
        *location = profile_add_location(profile, module - 1, address, NULL, 0);
    }
    python_records_finish(&records->python, profile);
    return NULL;
}

void heap_records_free(struct heap_records *records)
{
    map_free(&records->module_of_id);
    vector_free(&records->unloaded);
    python_records_free(&records->python);
}
