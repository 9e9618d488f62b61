#include "common/snapshot_writer.h"

#include "common/snapshot_fields.h"
#include "common/snapshot_scan.h"

#include <string.h>

static void write_run(struct emitter *out, const struct record_run *run,
                      const struct snapshot_moment *moment)
{
    static const char *const TRIGGERS[] = {
        [RECORD_BY_ALLOCATION] = "allocation",
        [RECORD_BY_DEALLOCATION] = "deallocation",
        [RECORD_BY_INUSE] = "inuse",
        [RECORD_BY_TIMER] = "timer",
        [RECORD_BY_SIGNAL] = "signal",
        [RECORD_BY_API] = "api",
        [RECORD_AT_EXIT] = "exit",
        [RECORD_FROM_OUTSIDE] = "outside",
        [RECORD_AFTER_DEATH] = "killed",
        [RECORD_AT_EXEC] = "exec",
    };
    emit_format(out, "# heapsamp version=%d run=%016lx pid=%d parent=%d started=%lu",
                SNAPSHOT_WRITER_VERSION, run->id, run->pid, run->parent, run->started);
    emit_format(out, " number=%lu trigger=%s", moment->number, TRIGGERS[moment->trigger]);
    write_seconds(out, "time", moment->unix_time);
    write_seconds(out, "elapsed", moment->elapsed);
    if (run->forked)
        write_seconds(out, "forked", run->forked);
    if (run->tree)
        emit_format(out, " tree=%016lx", run->tree);
    if (moment->reason) {
        emit_format(out, "\n# reason");
        write_escaped(out, "text", moment->reason);
    }
    if (moment->missing) {
        emit_format(out, "\n# missing");
        write_escaped(out, "reason", moment->missing);
    }
    emit_format(out, "\n# command");
    write_escaped(out, "line", run->command);
    emit_format(out, "\n");
}

static void write_sampling(struct emitter *out, const struct record_run *run,
                           const struct record_totals *totals, const char *drop_cause)
{
    bool exact = totals->max_interval == 1 || !run->records_malloc;
    emit_format(out, "# sampling mode=%s interval=%lu max_interval=%lu exact=%d samples=%lu",
                run->automatic ? "auto" : "fixed", totals->interval, totals->max_interval,
                exact && !totals->dropped_samples && !totals->dropped_frees &&
                    !totals->dropped_hooks,
                totals->samples);
    emit_format(out, " depth=%u unwinder=%s malloc=%d mmap=%d%s%s", run->depth,
                run->libunwind ? "libunwind" : "builtin", run->records_malloc, run->records_mmap,
                run->is_attached ? " attached=1" : "", run->records_aside ? " aside=1" : "");
    if (run->unhooked[0])
        write_escaped(out, "unhooked", run->unhooked);
    emit_format(out, "\n# drops samples=%lu frees=%lu shortened=%lu snapshots=%lu",
                totals->dropped_samples, totals->dropped_frees, totals->shortened_samples,
                totals->failed_snapshots);
    if (drop_cause)
        write_escaped(out, "cause", drop_cause);
    if (totals->dropped_modules || totals->dropped_hooks)
        emit_format(out, " modules=%u hooks=%u", totals->dropped_modules, totals->dropped_hooks);
    emit_bytes(out, "\n", 1);
}

static void write_memory(struct emitter *out, const struct snapshot_source *source,
                         const struct snapshot_moment *moment)
{
    emit_format(out, "# memory");
    static const struct record_memory UNKNOWN;
    const struct record_memory *memory = moment->memory ?: &UNKNOWN;
    write_list(out, "rss", &memory->rss, 1);
    write_list(out, "anonymous", &memory->anonymous, 1);
    write_list(out, "shared", &memory->shared, 1);
    write_list(out, "shared_size", &memory->shared_size, 1);
    write_list(out, "swap", &memory->swap, 1);
    write_list(out, "threads", &memory->threads, 1);
    write_list(out, "stacks", &memory->stacks, 1);
    write_list(out, "globals", &memory->globals, 1);
    write_list(out, "arenas", &memory->arenas, 1);
    emit_format(out, " profiler=%lu\n# allocator", moment->profiler_bytes);
    write_escaped(out, "name", source->allocator->name);
    if (source->allocator->held) {
        emit_format(out, " allocated=%lu held=%lu", source->allocator->allocated,
                    source->allocator->held);
        write_seconds(out, "elapsed", source->allocator->time);
    }
    emit_format(out, "\n# peak bytes=%lu", source->totals->peak_bytes);
    write_seconds(out, "elapsed", source->totals->peak_time);

    const uint64_t width = 1UL << source->totals->birth_shift, second = NANOSECONDS_PER_SECOND;
    emit_format(out, "\n# births width=%lu.%09lu\n", width / second, width % second);
}

static void write_activity(struct emitter *out, const struct record_activity *activity)
{
    if (!activity->cpu)
        return;
    emit_format(out, "# activity");
    write_seconds(out, "age", activity->age);
    write_seconds(out, "cpu", activity->cpu);
    write_seconds(out, "queued", activity->queued);
    emit_format(out, " waits=%lu preemptions=%lu disk_bytes=%lu", activity->waits,
                activity->preemptions, activity->disk_bytes);
    emit_format(out, " pipe_bytes=%lu peak_rss=%lu listens=%d\n", activity->pipe_bytes,
                activity->peak_rss, activity->listens);
}

static void write_point(struct emitter *out, const struct record_progress *point)
{
    const char *kind = point->kind == 2 ? "begin" : point->kind == 3 ? "end" : "throughput";
    emit_format(out, "# progress kind=%s count=%lu", kind, point->count);
    write_escaped(out, "name", point->name);
    emit_format(out, "\n");
}

static void write_build_id(struct emitter *out, const struct record_module *module)
{
    for (int i = 0; i < module->build_id_size; i++)
        emit_hex(out, module->build_id[i], 2);
}

static void write_module(struct emitter *out, uint32_t id, const struct record_module *module,
                         const char *path, bool is_loaded)
{
    emit_format(out, "# module id=%u start=0x%lx end=0x%lx bias=0x%lx", id, module->start,
                module->end, module->bias);
    emit_format(out, " text=0x%lx,0x%lx,0x%lx loaded=%d main=%d", module->text_start,
                module->text_end, module->text_offset, is_loaded, module->is_main);
    if (module->build_id_size) {
        emit_format(out, " build_id=");
        write_build_id(out, module);
    } else if (module->file_size) {
        emit_format(out, " size=%lu mtime=%lu", module->file_size, module->file_time);
    }
    write_escaped(out, "path", path);
    emit_format(out, "\n");
}

/* The scan's own come last. They are marked as unloaded, so that no frame is given to them. */
static void write_modules(struct emitter *out, const struct snapshot_source *source)
{
    for (uint32_t id = 1; id <= source->module_count; id++) {
        const char *path;
        const struct record_module *module = source->module(source->context, id, &path);
        write_module(out, id, module, path, source->module_is_loaded[id]);
    }
    for (uint32_t i = 0; source->scan && i < source->scan->module_count; i++) {
        const struct scan_module *module = &scan_record_modules(source->scan)[i];
        uint32_t id = snapshot_scan_module_id(source, i);
        if (id > source->module_count)
            write_module(out, id, &module->record, module->path, false);
    }
}

static void write_script_frames(struct emitter *out, const struct snapshot_source *source)
{
    for (uint32_t id = 1; id <= source->script_frame_count; id++) {
        const struct record_script_frame *frame = source->script_frame(source->context, id);
        emit_format(out, "# python_frame id=%u line=%u", id, frame->line);
        write_escaped(out, "function", source->script_text(source->context, frame->function));
        write_escaped(out, "file", source->script_text(source->context, frame->file));
        emit_bytes(out, "\n", 1);
    }
}

/* What a site's record has to add about some frames of its row. */
enum frame_note { NOTE_UNLOADED = 1, NOTE_SCRIPT = 2 };

static unsigned note_of(const struct snapshot_source *source, const struct record_node *node)
{
    if (node->address & RECORD_SCRIPT_FRAME)
        return NOTE_SCRIPT;
    return node->module && !source->module_is_loaded[node->module] ? NOTE_UNLOADED : 0;
}

/* Returns the notes that its frames need. */
static unsigned write_row(struct emitter *out, const struct snapshot_source *source,
                          const struct record_site *site)
{
    static const struct record_counts NONE;
    const struct record_counts *counts = site->kind == RECORD_ASIDE ? &NONE : &site->counts;
    unsigned notes = 0, written = 0;
    write_number(out, "", counts->live_objects);
    write_number(out, ": ", counts->live_bytes);
    write_number(out, " [", counts->allocated_objects);
    write_number(out, ": ", counts->allocated_bytes);
    emit_text(out, "] @");
    for (uint32_t id = site->node; id;) {
        const struct record_node *node = source->node(source->context, id);
        unsigned note = note_of(source, node);
        if (note != NOTE_SCRIPT) {
            emit_address(out, node->address);
            written++;
        }
        notes |= note;
        id = node->parent;
    }
    if (!written)
        emit_address(out, 1);
    return notes;
}

static void write_notes(struct emitter *out, const struct snapshot_source *source, uint32_t id,
                        enum frame_note wanted)
{
    const char *separator = wanted == NOTE_SCRIPT ? " python=" : " unloaded=";
    for (uint32_t level = 0; id;) {
        const struct record_node *node = source->node(source->context, id);
        unsigned note = note_of(source, node);
        if (note == wanted) {
            emit_format(out, "%s%u:%u", separator, level,
                        note == NOTE_SCRIPT ? (uint32_t)node->address : node->module);
            separator = ",";
        }
        level += note != NOTE_SCRIPT;
        id = node->parent;
    }
}

static void write_statistics(struct emitter *out, const struct record_totals *totals,
                             struct record_site *site)
{
    if (site->allocated_objects_variance || site->allocated_bytes_variance) {
        write_number(out, " variance=", site->live_objects_variance);
        write_number(out, ",", site->live_bytes_variance);
        write_number(out, ",", site->allocated_objects_variance);
        write_number(out, ",", site->allocated_bytes_variance);
    }
    bool saved = site->peak_epoch == totals->peak_epoch;
    uint64_t peak_bytes = saved ? site->peak_bytes : site->counts.live_bytes;
    if (site->kind == RECORD_ASIDE) {
        write_number(out, " aside=", site->counts.live_objects);
        write_number(out, ",", site->counts.live_bytes);
        write_number(out, ",", site->counts.allocated_objects);
        write_number(out, ",", site->counts.allocated_bytes);
    } else if (peak_bytes) {
        write_number(out, " peak=", peak_bytes);
        write_number(out, ",", saved ? site->peak_variance : site->live_bytes_variance);
    }
    write_number(out, " sizes=", site->smallest);
    write_number(out, ",", site->largest);
    record_fold_births(site, totals->birth_shift);
    write_list(out, "births", site->births, RECORD_BIRTH_BUCKETS);
    write_list(out, "lifetimes", site->lifetimes, RECORD_LIFETIME_BUCKETS);
}

static void write_site(struct emitter *out, const struct snapshot_source *source, uint32_t id)
{
    static const char *const KINDS[] = {"", " kind=mmap", " kind=pool", " kind=thread",
                                        " kind=mmap"};
    static const char *const CUTS[] = {"", " cut=depth", " cut=table", " cut=unwind"};
    struct record_site *site = source->site(source->context, id);
    if (!site->counts.allocated_objects)
        return;
    unsigned notes = write_row(out, source, site);
    write_number(out, "\n# site id=", id);
    emit_text(out, KINDS[site->kind]);
    emit_text(out, CUTS[site->cut]);
    if (site->thread)
        write_escaped(out, "thread", source->thread_name(source->context, site->thread));
    if (notes & NOTE_UNLOADED)
        write_notes(out, source, site->node, NOTE_UNLOADED);
    if (notes & NOTE_SCRIPT)
        write_notes(out, source, site->node, NOTE_SCRIPT);
    write_statistics(out, source->totals, site);
    emit_bytes(out, "\n", 1);
    const struct scan_site *scanned = scan_record_find_site(source->scan, id);
    if (scanned)
        snapshot_scan_write_reach(out, source, scanned);
}

/* Go cuts the short form at a blank, and then would not find the program at all. */
void snapshot_writer_short_map_line(struct emitter *out, const struct record_module *module,
                                    const char *path)
{
    if (!module->is_main || !module->build_id_size || strpbrk(path, " \t\r\n="))
        return;
    emit_format(out, "%lx-%lx: %s (@%lx) ", module->text_start, module->text_end, path,
                module->text_offset);
    write_build_id(out, module);
    emit_format(out, "\n");
}

void snapshot_writer_code_map_line(struct emitter *out, const struct record_module *module,
                                   const char *path)
{
    if (!strchr(path, '\n'))
        emit_format(out, "%08lx-%08lx r-xp %08lx 00:00 0 %s\n", module->text_start,
                    module->text_end, module->text_offset, path);
}

static void write_map_lines(struct emitter *out, const struct record_module *module,
                            const char *path)
{
    if (module->start < module->text_start && !strchr(path, '\n'))
        emit_format(out, "%08lx-%08lx r--p 00000000 00:00 0 %s\n", module->start,
                    module->text_start, path);
    snapshot_writer_code_map_line(out, module, path);
}

static void for_loaded_modules(struct emitter *out, const struct snapshot_source *source,
                               void (*write)(struct emitter *, const struct record_module *,
                                             const char *))
{
    for (uint32_t id = 1; id <= source->module_count; id++) {
        const char *path;
        const struct record_module *module = source->module(source->context, id, &path);
        if (source->module_is_loaded[id])
            write(out, module, path);
    }
}

void snapshot_writer_write(struct emitter *out, const struct snapshot_source *source,
                           const struct snapshot_moment *moment)
{
    const struct record_counts *sums = &source->totals->counts;
    emit_format(out, "heap profile: %lu: %lu [0%lu: %lu] @ heapprofile\n", sums->live_objects,
                sums->live_bytes, sums->allocated_objects, sums->allocated_bytes);
    write_run(out, source->run, moment);
    write_sampling(out, source->run, source->totals, moment->drop_cause);
    write_memory(out, source, moment);
    write_activity(out, &moment->activity);
    for (uint32_t i = 0; i < source->point_count; i++)
        write_point(out, &source->points[i]);
    snapshot_scan_write_summary(out, source);
    write_modules(out, source);
    write_script_frames(out, source);
    for (uint32_t id = 1; id <= source->site_count && !out->error; id++)
        write_site(out, source, id);
    snapshot_scan_write_call_sites(out, source);

    emit_format(out, "\nMAPPED_LIBRARIES:\n");
    for_loaded_modules(out, source, snapshot_writer_short_map_line);
    if (!source->memory_map || !source->memory_map(source->context, out))
        for_loaded_modules(out, source, write_map_lines);
    emit_format(out, "# end\n");
}
