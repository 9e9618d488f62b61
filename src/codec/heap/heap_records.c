#include "codec/heap/heap_records.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>

#include "codec/heap/fields.h"
#include "codec/heap/lead_records.h"
#include "profile/runtimes/runtimes.h"
#include "profile/runtimes/script_frames.h"
#include "util/intern.h"

#define SNAPSHOT(member) offsetof(struct profile, snapshot.member)
static const struct field profile_fields[] = {
    {"heapsamp", "version", FIELD_COUNT, SNAPSHOT(version)},
    {"heapsamp", "run", FIELD_TEXT, SNAPSHOT(run)},
    {"heapsamp", "pid", FIELD_COUNT, SNAPSHOT(pid)},
    {"heapsamp", "parent", FIELD_COUNT, SNAPSHOT(parent)},
    {"heapsamp", "started", FIELD_COUNT, SNAPSHOT(started)},
    {"heapsamp", "number", FIELD_COUNT, SNAPSHOT(number)},
    {"heapsamp", "trigger", FIELD_TEXT, SNAPSHOT(trigger)},
    {"heapsamp", "time", FIELD_SECONDS, offsetof(struct profile, time)},
    {"heapsamp", "elapsed", FIELD_SECONDS, SNAPSHOT(elapsed)},
    {"heapsamp", "forked", FIELD_SECONDS, SNAPSHOT(forked)},
    {"reason", "text", FIELD_TEXT, SNAPSHOT(reason)},
    {"command", "line", FIELD_TEXT, SNAPSHOT(command)},
    {"sampling", "mode", FIELD_TEXT, SNAPSHOT(sampling.mode)},
    {"sampling", "interval", FIELD_COUNT, SNAPSHOT(sampling.interval)},
    {"sampling", "max_interval", FIELD_COUNT, SNAPSHOT(sampling.max_interval)},
    {"sampling", "exact", FIELD_FLAG, SNAPSHOT(sampling.exact)},
    {"sampling", "samples", FIELD_COUNT, SNAPSHOT(sampling.samples)},
    {"sampling", "depth", FIELD_COUNT, SNAPSHOT(sampling.depth)},
    {"sampling", "unwinder", FIELD_TEXT, SNAPSHOT(sampling.unwinder)},
    {"sampling", "malloc", FIELD_FLAG, SNAPSHOT(sampling.records_malloc)},
    {"sampling", "mmap", FIELD_FLAG, SNAPSHOT(sampling.records_mmap)},
    {"sampling", "attached", FIELD_FLAG, SNAPSHOT(sampling.is_attached)},
    {"sampling", "aside", FIELD_FLAG, SNAPSHOT(sampling.records_aside)},
    {"sampling", "unhooked", FIELD_TEXT, SNAPSHOT(sampling.unhooked)},
    {"missing", "reason", FIELD_TEXT, SNAPSHOT(missing)},
    {"drops", "samples", FIELD_COUNT, SNAPSHOT(drops.samples)},
    {"drops", "cause", FIELD_TEXT, SNAPSHOT(drops.cause)},
    {"drops", "frees", FIELD_COUNT, SNAPSHOT(drops.frees)},
    {"drops", "shortened", FIELD_COUNT, SNAPSHOT(drops.shortened)},
    {"drops", "snapshots", FIELD_COUNT, SNAPSHOT(drops.snapshots)},
    {"drops", "modules", FIELD_COUNT, SNAPSHOT(drops.modules)},
    {"drops", "hooks", FIELD_COUNT, SNAPSHOT(drops.hooks)},
    {"memory", "rss", FIELD_COUNT, SNAPSHOT(memory.rss)},
    {"memory", "anonymous", FIELD_COUNT, SNAPSHOT(memory.anonymous)},
    {"memory", "shared", FIELD_COUNT, SNAPSHOT(memory.shared)},
    {"memory", "shared_size", FIELD_COUNT, SNAPSHOT(memory.shared_size)},
    {"memory", "swap", FIELD_COUNT, SNAPSHOT(memory.swap)},
    {"memory", "threads", FIELD_COUNT, SNAPSHOT(memory.threads)},
    {"memory", "stacks", FIELD_COUNT, SNAPSHOT(memory.stacks)},
    {"memory", "globals", FIELD_COUNT, SNAPSHOT(memory.globals)},
    {"memory", "arenas", FIELD_COUNT, SNAPSHOT(memory.arenas)},
    {"memory", "profiler", FIELD_COUNT, SNAPSHOT(memory.profiler)},
    {"allocator", "name", FIELD_TEXT, SNAPSHOT(allocator.name)},
    {"allocator", "allocated", FIELD_COUNT, SNAPSHOT(allocator.allocated)},
    {"allocator", "held", FIELD_COUNT, SNAPSHOT(allocator.held)},
    {"allocator", "elapsed", FIELD_SECONDS, SNAPSHOT(allocator.elapsed)},
    {"peak", "bytes", FIELD_COUNT, SNAPSHOT(peak.bytes)},
    {"peak", "elapsed", FIELD_SECONDS, SNAPSHOT(peak.elapsed)},
    {"activity", "age", FIELD_SECONDS, SNAPSHOT(activity.age)},
    {"activity", "cpu", FIELD_SECONDS, SNAPSHOT(activity.cpu)},
    {"activity", "queued", FIELD_SECONDS, SNAPSHOT(activity.queued)},
    {"activity", "waits", FIELD_COUNT, SNAPSHOT(activity.waits)},
    {"activity", "preemptions", FIELD_COUNT, SNAPSHOT(activity.preemptions)},
    {"activity", "disk_bytes", FIELD_COUNT, SNAPSHOT(activity.disk_bytes)},
    {"activity", "pipe_bytes", FIELD_COUNT, SNAPSHOT(activity.pipe_bytes)},
    {"activity", "peak_rss", FIELD_COUNT, SNAPSHOT(activity.peak_rss)},
    {"activity", "listens", FIELD_FLAG, SNAPSHOT(activity.listens)},
    {"scan", "cause", FIELD_TEXT, SNAPSHOT(scan.cause)},
    {"scan", "follows_signal", FIELD_FLAG, SNAPSHOT(scan.follows_signal)},
    {"scan", "number", FIELD_COUNT, SNAPSHOT(scan.number)},
    {"scan", "elapsed", FIELD_SECONDS, SNAPSHOT(scan.elapsed)},
    {"scan", "pause", FIELD_SECONDS, SNAPSHOT(scan.pause)},
    {"scan", "duration", FIELD_SECONDS, SNAPSHOT(scan.duration)},
    {"scan", "blocks", FIELD_COUNT, SNAPSHOT(scan.blocks)},
    {"scan", "bytes", FIELD_COUNT, SNAPSHOT(scan.bytes)},
    {"scan", "lost_blocks", FIELD_COUNT, SNAPSHOT(scan.lost_blocks)},
    {"scan", "lost_bytes", FIELD_COUNT, SNAPSHOT(scan.lost_bytes)},
    {"scan", "sampled_lost_bytes", FIELD_COUNT, SNAPSHOT(scan.sampled_lost_bytes)},
    {"scan", "probably_blocks", FIELD_COUNT, SNAPSHOT(scan.probably_blocks)},
    {"scan", "probably_bytes", FIELD_COUNT, SNAPSHOT(scan.probably_bytes)},
    {"scan", "withdrawn_bytes", FIELD_COUNT, SNAPSHOT(scan.withdrawn_bytes)},
    {"scan", "resident", FIELD_FLAG, SNAPSHOT(scan.knows_resident)},
    {"scan_skipped", "cause", FIELD_TEXT, SNAPSHOT(scan.skipped.cause)},
    {"scan_skipped", "reason", FIELD_TEXT, SNAPSHOT(scan.skipped.reason)},
    {"scan_skipped", "elapsed", FIELD_SECONDS, SNAPSHOT(scan.skipped.elapsed)},
    {"births", "width", FIELD_SECONDS, SNAPSHOT(birth_width)},
    {0},
};

static const struct field progress_fields[] = {
    {"progress", "kind", FIELD_TEXT, offsetof(struct progress_point, kind)},
    {"progress", "count", FIELD_COUNT, offsetof(struct progress_point, count)},
    {"progress", "name", FIELD_TEXT, offsetof(struct progress_point, name)},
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
    {"module", "id", FIELD_COUNT, MODULE(id)},
    {"module", "start", FIELD_ADDRESS, MODULE(module.start)},
    {"module", "end", FIELD_ADDRESS, MODULE(module.end)},
    {"module", "bias", FIELD_ADDRESS, MODULE(module.bias)},
    {"module", "text", FIELD_TEXT, MODULE(text)},
    {"module", "loaded", FIELD_FLAG, MODULE(loaded)},
    {"module", "main", FIELD_FLAG, MODULE(module.main)},
    {"module", "build_id", FIELD_TEXT, MODULE(module.build_id)},
    {"module", "path", FIELD_TEXT, MODULE(module.path)},
    {"module", "size", FIELD_COUNT, MODULE(module.size)},
    {"module", "mtime", FIELD_COUNT, MODULE(module.mtime)},
    {0},
};

struct script_frame_record {
    int64_t id, line;
    const char *function, *file;
};

static const struct field script_frame_fields[] = {
    {"python_frame", "id", FIELD_COUNT, offsetof(struct script_frame_record, id)},
    {"python_frame", "line", FIELD_COUNT, offsetof(struct script_frame_record, line)},
    {"python_frame", "function", FIELD_TEXT, offsetof(struct script_frame_record, function)},
    {"python_frame", "file", FIELD_TEXT, offsetof(struct script_frame_record, file)},
    {0},
};

static struct error *read_first(struct heap_records *records, struct cursor record,
                                struct cursor line)
{
    struct profile *profile = records->profile;
    struct error *error = fields_read(records->lines, record, line, profile_fields, profile);
    if (profile->snapshot.version > SNAPSHOT_VERSION) {
        error_free(error);
        return lines_error(records->lines,
                           "the snapshot has format version %" PRId64
                           ", and this heapsamp reads up to %d; use a newer heapsamp",
                           profile->snapshot.version, SNAPSHOT_VERSION);
    }
    TRY(error);
    if (!profile->snapshot.version)
        return fields_bad_value(records->lines, cursor_of("version"));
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
    TRY(fields_read(records->lines, record, line, module_fields, &read));
    struct module *module = &read.module;
    module->has_bias = module->bias != UINT64_MAX;
    module->unloaded = !read.loaded;
    if (module->build_id)
        module->build_id = lower_case(module->build_id);
    if (read.text) {
        struct cursor text = cursor_of(read.text);
        uint64_t start, end, offset = 0;
        if (!fields_parse_address(cursor_until(&text, ','), &start) ||
            !fields_parse_address(cursor_until(&text, ','), &end) ||
            !(cursor_done(text) || cursor_hex(&text, &offset)))
            return fields_bad_value(records->lines, cursor_of("text"));
        /* Code may also lie in later segments, as in a binary that BOLT has rearranged. */
        if (start < end) {
            module->start = start;
            module->end = end > module->end ? end : module->end;
            module->offset = offset;
        }
    }
    *map_at(&records->sites.module_of_id, read.id) =
        1 + profile_add_module(records->profile, module);
    return NULL;
}

static struct error *read_script_frame(struct heap_records *records, struct cursor record,
                                       struct cursor line)
{
    struct script_frame_record read = {0};
    TRY(fields_read(records->lines, record, line, script_frame_fields, &read));
    if (read.line > UINT32_MAX)
        return fields_bad_value(records->lines, cursor_of("line"));
    records->profile->snapshot.scripts = runtime_scripts(LANGUAGE_PYTHON);
    *map_at(&records->sites.scripts.location_of_id, read.id) =
        1 + script_frames_add(records->profile, read.function ?: intern("?"), read.file, read.line);
    return NULL;
}

static struct error *read_scan(struct heap_records *records, struct cursor record,
                               struct cursor line)
{
    struct profile *profile = records->profile;
    if (profile->samples.count || profile->snapshot.scan.cause)
        return lines_error(records->lines, "a scan record must come once, before the rows");
    TRY(fields_read(records->lines, record, line, profile_fields, profile));
    if (!profile->snapshot.scan.cause)
        return fields_bad_value(records->lines, cursor_of("cause"));
    profile_add_type(profile, "lost_objects", "count");
    profile_add_type(profile, "lost_space", "bytes");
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
        return site_records_read_site(&records->sites, profile, records->lines, line);
    if (cursor_equals(record, "scan"))
        return read_scan(records, record, line);
    if (cursor_equals(record, "reach"))
        return site_records_read_reach(&records->sites, profile, records->lines, line);
    if (cursor_equals(record, "lead"))
        return lead_records_read_lead(profile, records->lines, line);
    if (cursor_equals(record, "content"))
        return lead_records_read_content(profile, records->lines, line);
    if (cursor_equals(record, "module"))
        return read_module(records, record, line);
    if (cursor_equals(record, "python_frame"))
        return read_script_frame(records, record, line);
    if (cursor_equals(record, "progress")) {
        struct progress_point point = {0};
        TRY(fields_read(records->lines, record, line, progress_fields, &point));
        if (point.kind && point.name)
            vector_push(&profile->snapshot.progress, point);
        return NULL;
    }
    records->ended = cursor_equals(record, "end");
    return fields_read(records->lines, record, line, profile_fields, profile);
}

struct error *heap_records_finish(struct heap_records *records)
{
    struct profile *profile = records->profile;
    profile->period = profile->snapshot.sampling.interval;
    return site_records_finish(&records->sites, profile, records->lines);
}

void heap_records_free(struct heap_records *records)
{
    site_records_free(&records->sites);
}
