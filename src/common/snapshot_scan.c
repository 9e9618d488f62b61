#include "common/snapshot_scan.h"

#include "common/snapshot_fields.h"

uint32_t snapshot_scan_module_id(const struct snapshot_source *source, uint32_t index)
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

void snapshot_scan_write_summary(struct emitter *out, const struct snapshot_source *source)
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
                    snapshot_scan_module_id(source, site->root_module - 1), site->root_address);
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

void snapshot_scan_write_reach(struct emitter *out, const struct snapshot_source *source,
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
    snapshot_scan_write_reach(out, source, site);
}

void snapshot_scan_write_call_sites(struct emitter *out, const struct snapshot_source *source)
{
    const struct scan_result *scan = source->scan;
    for (uint32_t i = 0; scan && i < scan->stack_count && !out->error; i++)
        write_call_site(out, source, &scan->sites[scan->site_count - scan->stack_count + i],
                        &scan_record_stacks(scan)[i]);
}
