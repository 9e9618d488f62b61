#include "symbol/debug_info.h"

#include <dwarf.h>

#include "symbol/debug_name.h"
#include "symbol/debug_signature.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/ranges.h"

enum { DEEPEST_NESTING = 1024 };

/* A unit, whose parts are its functions, or a function, whose parts are the calls inlined into it
 * at any depth. Parts are numbered in the order of the tree, so inner ones come later. */
struct scope {
    Dwarf_Die die;
    size_t caller;       /* Of an inlined call: the call that holds it plus 1, or 0. */
    struct parts *parts; /* NULL until they are needed. */
};

struct parts {
    VECTOR(struct scope) scopes;
    struct ranges ranges;
};

struct debug_info {
    Dwarf *dwarf;
    struct parts units;
    VECTOR(struct parts *) all_parts;
    struct map name_of_entry; /* Plus 1. */
    struct frame_list names;
    VECTOR(Dwarf_Die) entries; /* Of the functions at the address last asked about. */
};

/* Returns the scope's number plus 1, or 0 if it has no code. */
static size_t add_scope(struct parts *parts, Dwarf_Die *die, size_t caller)
{
    size_t known = parts->ranges.list.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start) /* The linker leaves the code it discards at address 0. */
            ranges_add(&parts->ranges, start, end, parts->scopes.count);
    if (parts->ranges.list.count == known)
        return 0;
    vector_push(&parts->scopes, {*die, caller, NULL});
    return parts->scopes.count;
}

struct debug_info *debug_info_open(const struct elf_file *file)
{
    Dwarf *dwarf =
        elf_file_has_debug_info(file) ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (!dwarf)
        return NULL;
    struct debug_info *info = memory_zeroed(1, sizeof(*info));
    info->dwarf = dwarf;
    /* Each unit is asked for its ranges, since clang writes no .debug_aranges. */
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr)
            add_scope(&info->units, &die, 0);
    ranges_sort(&info->units.ranges);
    return info;
}

static void release_parts(struct parts *parts)
{
    vector_free(&parts->scopes);
    ranges_free(&parts->ranges);
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->all_parts.count; i++) {
        release_parts(info->all_parts.items[i]);
        free(info->all_parts.items[i]);
    }
    release_parts(&info->units);
    vector_free(&info->all_parts);
    vector_free(&info->names);
    vector_free(&info->entries);
    map_free(&info->name_of_entry);
    dwarf_end(info->dwarf);
    free(info);
}

/* Whether a function's code can be described below an entry with this tag. gcc puts a lambda's
 * inside its class, inside the function that wrote it. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
           tag == DW_TAG_class_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void collect_functions(struct parts *parts, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;
    if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration))
            continue;
        if (tag == DW_TAG_subprogram)
            add_scope(parts, &die, 0);
        if (may_hold_functions(tag))
            collect_functions(parts, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void collect_calls(struct parts *parts, Dwarf_Die *parent, size_t caller, int nesting)
{
    Dwarf_Die die;
    if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        size_t call = tag == DW_TAG_inlined_subroutine ? add_scope(parts, &die, caller) : 0;
        if (call || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
            tag == DW_TAG_catch_block)
            collect_calls(parts, &die, call ?: caller, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static struct parts *parts_of(struct debug_info *info, struct scope *scope)
{
    if (scope->parts)
        return scope->parts;
    scope->parts = memory_zeroed(1, sizeof(*scope->parts));
    vector_push(&info->all_parts, scope->parts);
    if (dwarf_tag(&scope->die) == DW_TAG_subprogram) {
        collect_calls(scope->parts, &scope->die, 0, 0);
    } else {
        /* With -gsplit-dwarf the functions are in a .dwo file. */
        uint8_t type = 0;
        Dwarf_Die split = {0};
        dwarf_cu_info(scope->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
        collect_functions(scope->parts, type == DW_UT_skeleton && split.addr ? &split : &scope->die,
                          0);
    }
    ranges_sort(&scope->parts->ranges);
    return scope->parts;
}

static struct scope *innermost(struct parts *parts, uint64_t address)
{
    struct scope *scope = NULL;
    for (const struct range *range = NULL; (range = ranges_find(&parts->ranges, address, range));)
        if (!scope || scope < &parts->scopes.items[range->value])
            scope = &parts->scopes.items[range->value];
    return scope;
}

static const char *full_path(Dwarf_Die *unit, const char *file)
{
    if (!file || *file == '/')
        return intern_optional(file);
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    return folder && *folder == '/' ? intern_format("%s/%s", folder, file) : intern(file);
}

static struct frame line_at(Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    int number = 0;
    if (!line || dwarf_lineno(line, &number) != 0)
        return (struct frame){0};
    return (struct frame){.file = full_path(unit, dwarf_linesrc(line, NULL, NULL)), .line = number};
}

static struct frame line_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
    struct frame frame = {0};
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        frame.line = number;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        frame.file = full_path(unit, dwarf_filesrc(files, number, NULL, NULL));
    return frame;
}

static void name_frame(struct debug_info *info, Dwarf_Die *die, struct frame *frame)
{
    Dwarf_Die declaration = debug_name_declaration(die);
    uint64_t *known = map_at(&info->name_of_entry, (uintptr_t)declaration.addr);
    if (!*known) {
        debug_name_function(die, vector_extend(&info->names, 1));
        *known = info->names.count;
    }
    frame->function = info->names.items[*known - 1].function;
    frame->symbol = info->names.items[*known - 1].symbol;
}

void debug_info_frames(struct debug_info *info, uint64_t address, struct frame_list *frames)
{
    info->entries.count = 0;
    /* A unit's ranges may span other units' code, so the one to believe has the function. */
    struct scope *unit = NULL, *function = NULL;
    for (const struct range *range = NULL;
         !function && (range = ranges_find(&info->units.ranges, address, range));) {
        struct scope *candidate = &info->units.scopes.items[range->value];
        function = innermost(parts_of(info, candidate), address);
        if (function || !unit)
            unit = candidate;
    }
    if (!unit)
        return;
    struct frame frame = line_at(&unit->die, address);
    if (function) {
        struct parts *calls = parts_of(info, function);
        for (struct scope *call = innermost(calls, address); call;
             call = call->caller ? &calls->scopes.items[call->caller - 1] : NULL) {
            name_frame(info, &call->die, &frame);
            frame.inlined = true;
            if (frame.function) {
                vector_push(frames, frame);
                vector_push(&info->entries, call->die);
            }
            frame = line_of_call(&unit->die, &call->die);
        }
        name_frame(info, &function->die, &frame);
        vector_push(&info->entries, function->die);
    }
    vector_push(frames, frame);
}

enum signature debug_info_signature(struct debug_info *info, uint64_t address, size_t level,
                                    size_t count)
{
    struct frame_list frames = {0};
    debug_info_frames(info, address, &frames);
    vector_free(&frames);
    if (info->entries.count != count)
        return SIGNATURE_UNKNOWN;
    /* Such names are the standard library's, whose functions are known by name. */
    const char *name = dwarf_diename(&info->entries.items[level]);
    return name && *name != '_' ? debug_signature(&info->entries.items[level]) : SIGNATURE_UNKNOWN;
}
