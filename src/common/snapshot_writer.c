#include "common/snapshot_writer.h"

#include "common/units.h"

#include <string.h>

/* Go's pprof refuses lines of 64 KiB, and escaping may triple a value. */
enum { LONGEST_VALUE = 4096 };

/* What every site repeats is written with these, which are several times quicker than a format. */
static inline void write_key(struct emitter *out, const char *key)
{
    emit_text(out, " ");
    emit_text(out, key);
    emit_text(out, "=");
}

static inline void write_number(struct emitter *out, const char *before, unsigned __int128 value)
{
    emit_text(out, before);
    emit_decimal(out, value, 1);
}

static void write_escaped(struct emitter *out, const char *key, const char *text)
{
    write_key(out, key);
    for (const char *end = text + strnlen(text, LONGEST_VALUE);; text++) {
        const char *plain = text;
        while (text < end && (unsigned char)(*text - '!') <= '~' - '!' && *text != '%')
            text++;
        emit_bytes(out, plain, (size_t)(text - plain));
        if (text == end)
            return;
        unsigned char byte = (unsigned char)*text;
        char escape[] = {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
        emit_bytes(out, escape, sizeof escape);
    }
}

static void write_seconds(struct emitter *out, const char *key, uint64_t nanoseconds)
{
    const uint64_t second = NANOSECONDS_PER_SECOND;
    emit_format(out, " %s=%lu.%06lu", key, nanoseconds / second, nanoseconds % second / 1000);
}

static void write_list(struct emitter *out, const char *key, const uint64_t *values, int count)
{
    while (count > 0 && !values[count - 1])
        count--;
    if (!count)
        return;
    write_key(out, key);
    emit_decimal(out, values[0], 1);
    for (int i = 1; i < count; i++)
        write_number(out, ",", values[i]);
}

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

/* The snapshot's id for the scan's module at `index`: an existing one, or one beyond them. */
static uint32_t id_of_scan_module(const struct snapshot_source *source, uint32_t index)
{
    const struct record_module *wanted = &scan_record_modules(source->scan)[index].record;
    const char *path;
    for (uint32_t id = source->module_count; id > 0; id--) {
        const struct record_module *module = source->module(source->context, id, &path);
        if (module->start == wanted->start && module->end == wanted->end &&
            module->build_id_size == wanted->build_id_size &&
            memcmp(module->build_id, wanted->build_id, wanted->build_id_size) == 0)
            return id;
    }
    return source->module_count + 1 + index;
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
        uint32_t id = id_of_scan_module(source, i);
        if (id > source->module_count)
            write_module(out, id, &module->record, module->path, false);
    }
}

static void write_scan(struct emitter *out, const struct snapshot_source *source)
{
    static const char *const CAUSES[SCAN_CAUSES] = {"periodic", "request", "signal", "exit"};
    const struct scan_result *scan = source->scan;
    if (scan) {
        emit_format(out, "# scan number=%lu cause=%s follows_signal=%d", scan->number,
                    CAUSES[scan->cause], scan->follows_signal != 0);
        write_seconds(out, "elapsed", scan->time);
        write_seconds(out, "pause", scan->pause);
        write_seconds(out, "duration", scan->duration);
        emit_format(out, " blocks=%lu bytes=%lu lost_blocks=%lu lost_bytes=%lu", scan->blocks,
                    scan->bytes, scan->lost_blocks, scan->lost_bytes);
        emit_format(out, " sampled_lost_bytes=%lu", scan->sampled_lost_bytes);
        write_list(out, "probably_blocks", &scan->probably_blocks, 1);
        write_list(out, "probably_bytes", &scan->probably_bytes, 1);
        write_list(out, "withdrawn_bytes", &scan->withdrawn_bytes, 1);
        emit_format(out, " passes=%u resident=%d\n", scan->passes, scan->knows_resident != 0);
    }
    if (source->skip.failure) {
        emit_format(out, "# scan_skipped cause=%s", CAUSES[source->skip.cause]);
        write_seconds(out, "elapsed", source->skip.time);
        write_escaped(out, "reason", scan_record_explain(source->skip.failure));
        emit_format(out, "\n");
    }
}

static const char *const ROOTS[SCAN_ROOTS] = {"", "global", "thread_local", "stack", "mapping"};

static void write_names(struct emitter *out, const struct scan_name *name)
{
    if (name->type[0])
        write_escaped(out, "type", name->type);
    emit_text(out, name->is_guess ? " guess=1" : "");
    if (!name->root_kind)
        return;
    write_escaped(out, "path", name->path);
    emit_format(out, " path_root=%s", ROOTS[name->root_kind]);
    if (name->variable[0]) {
        write_escaped(out, "variable", name->variable);
        write_escaped(out, "place", name->place);
    }
}

static void write_holder(struct emitter *out, const struct snapshot_source *source,
                         const struct scan_site *site)
{
    emit_format(out, " root=%s", ROOTS[site->root_kind]);
    if (site->root_module)
        emit_format(out, " module=%u address=0x%lx",
                    id_of_scan_module(source, site->root_module - 1), site->root_address);
    if (site->root_name[0])
        write_escaped(out, "name", site->root_name);
    for (int i = 0; i < site->link_count; i++)
        emit_format(out, "%s%u:%lu:%u", i ? "," : " chain=", site->links[i].site,
                    site->links[i].size, site->links[i].count);
}

static bool is_unloaded(const struct snapshot_source *source, uint32_t module)
{
    return module && module <= source->module_count && !source->module_is_loaded[module];
}

/* It ends before any frame in an unloaded module, whose address may now mean other code. */
static void write_stack(struct emitter *out, const struct snapshot_source *source, const char *key,
                        const struct call_stack *stack)
{
    for (uint32_t i = 0; i < stack->count && !is_unloaded(source, stack->modules[i]); i++)
        emit_format(out, "%s0x%lx", i ? "," : key, stack->addresses[i]);
}

static void write_leads(struct emitter *out, const struct snapshot_source *source, uint32_t site)
{
    static const char *const LEADS[EVENT_KINDS] = {"owner_freed", "overwritten", "others_freed",
                                                   "count_raised"};
    static const char *const CONTENTS[SCAN_CONTENT_KINDS] = {"text", "pointed_text", "number"};
    const struct scan_result *scan = source->scan;
    for (const struct scan_lead *lead = scan_record_leads(scan);
         lead < scan_record_leads(scan) + scan->lead_count; lead++) {
        if (lead->site != site)
            continue;
        emit_format(out, "# lead kind=%s lost=%d seen=%lu blocks=%lu", LEADS[lead->kind],
                    lead->is_lost != 0, lead->seen, lead->blocks);
        write_stack(out, source, " stack=", &lead->stack);
        if (lead->kind != EVENT_OTHERS_FREED)
            emit_format(out, " offset=%u owner_size=%lu", lead->offset, lead->owner_size);
        write_stack(out, source, " owner=", &lead->owner);
        emit_bytes(out, "\n", 1);
    }
    for (uint32_t i = scan->content_count; i--;) {
        const struct scan_content *content = &scan_record_contents(scan)[i];
        if (content->site != site)
            continue;
        emit_format(out, "# content kind=%s offset=%u blocks=%u of=%u cut=%d",
                    CONTENTS[content->kind], content->offset, content->blocks, content->compared,
                    content->is_cut != 0);
        write_escaped(out, "value", content->text);
        emit_bytes(out, "\n", 1);
    }
}

static void write_reach(struct emitter *out, const struct snapshot_source *source,
                        const struct scan_site *site)
{
    emit_format(out, "# reach scanned=%lu", site->scanned_bytes);
    if (site->lost_objects) {
        emit_format(out, " lost=%lu,%lu,%lu,", site->lost_objects, site->lost_bytes,
                    site->lost_objects_variance);
        emit_decimal(out, site->lost_bytes_variance, 1);
    }
    if (site->is_counted)
        write_number(out, " sampled=", site->sampled_lost_bytes);
    for (int is_lost = 0; is_lost < 2; is_lost++)
        if (site->basis[is_lost].left)
            emit_format(out, " %s_basis=%lu:%lu:%lu", is_lost ? "lost" : "held",
                        site->basis[is_lost].freed, site->basis[is_lost].left,
                        site->basis[is_lost].tops);
    write_list(out, "count_size", &site->count_size, 1);
    write_list(out, "probably", &site->probably_bytes, 1);
    write_list(out, "probably_objects", &site->probably_objects, 1);
    emit_text(out, site->hides_pointers ? " hides_pointers=1" : "");
    write_list(out, "withdrawn", &site->withdrawn_bytes, 1);
    write_list(out, "indirect", &site->indirect_bytes, 1);
    write_list(out, "late", &site->late_bytes, 1);
    write_list(out, "resident", &site->resident_bytes, 1);
    write_list(out, "pinned", &site->pinned_bytes, 1);
    write_list(out, "depth", &site->depth, 1);
    for (int i = 0; i < SCAN_OWNERS && site->owners[i].site; i++)
        emit_format(out, "%s%lu:%lu", i ? "," : " owners=", site->owners[i].site,
                    site->owners[i].bytes);
    if (site->root_kind)
        write_holder(out, source, site);
    const struct scan_name *name = scan_record_find_name(source->scan, site->id);
    if (name)
        write_names(out, name);
    emit_bytes(out, "\n", 1);
    if (site->basis[false].left || site->basis[true].left)
        write_leads(out, source, site->id);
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
        write_reach(out, source, scanned);
}

/* A call site of which the scan has counted blocks, but none that is sampled. */
static void write_call_site(struct emitter *out, const struct snapshot_source *source,
                            const struct scan_site *site, const struct call_stack *stack)
{
    emit_text(out, "0: 0 [0: 0] @");
    for (uint32_t i = 0; i < stack->count; i++)
        emit_address(out, stack->addresses[i]);
    if (!stack->count)
        emit_address(out, 1);
    write_number(out, "\n# site id=", site->id);
    emit_text(out, stack->is_whole ? " unsampled=1" : " unsampled=1 cut=unsampled");
    const char *separator = " unloaded=";
    for (uint32_t i = 0; i < stack->count; i++) {
        if (is_unloaded(source, stack->modules[i])) {
            emit_format(out, "%s%u:%u", separator, i, stack->modules[i]);
            separator = ",";
        }
    }
    emit_bytes(out, "\n", 1);
    write_reach(out, source, site);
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
    write_scan(out, source);
    write_modules(out, source);
    write_script_frames(out, source);
    for (uint32_t id = 1; id <= source->site_count && !out->error; id++)
        write_site(out, source, id);
    const struct scan_result *scan = source->scan;
    for (uint32_t i = 0; scan && i < scan->stack_count && !out->error; i++)
        write_call_site(out, source, &scan->sites[scan->site_count - scan->stack_count + i],
                        &scan_record_stacks(scan)[i]);

    emit_format(out, "\nMAPPED_LIBRARIES:\n");
    for_loaded_modules(out, source, snapshot_writer_short_map_line);
    if (!source->memory_map || !source->memory_map(source->context, out))
        for_loaded_modules(out, source, write_map_lines);
    emit_format(out, "# end\n");
}
