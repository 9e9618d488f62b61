#include "symbol/dwarf/debug_info.h"

#include <dwarf.h>

#include "symbol/dwarf/debug_field.h"
#include "symbol/dwarf/debug_lines.h"
#include "symbol/dwarf/debug_name.h"
#include "symbol/dwarf/debug_signature.h"
#include "symbol/dwarf/die.h"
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
    struct split_unit missing;    /* Of a unit. */
    struct call_sites call_sites; /* Of a function. */
    struct map defined_names;     /* Of a unit. */
    bool has_call_sites, has_defined_names;
};

struct debug_info {
    const struct elf_file *file;
    Dwarf *dwarf, *supplement;
    uint64_t code_start;
    struct parts units;
    VECTOR(struct parts *) all_parts;
    struct map name_of_entry; /* Plus 1. */
    struct frame_list names;
    struct map defined_names;
    bool has_defined_names;
    VECTOR(Dwarf_Die) entries; /* Of the functions at the address last asked about. */
};

/* Returns the scope's number plus 1, or 0 if it has no code. */
static size_t add_scope(const struct debug_info *info, struct parts *parts, Dwarf_Die *die,
                        size_t caller)
{
    size_t known = parts->ranges.list.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start >= info->code_start) /* The linker leaves the code it discards at or near 0. */
            ranges_add(&parts->ranges, start, end, parts->scopes.count);
    if (parts->ranges.list.count == known)
        return 0;
    vector_push(&parts->scopes, {*die, caller, NULL});
    return parts->scopes.count;
}

struct error *debug_info_open(const struct elf_file *file, const struct elf_file *supplement,
                              struct debug_info **opened)
{
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL), *shared = NULL;
    if (!dwarf ||
        (supplement->elf && !(shared = dwarf_begin_elf(supplement->elf, DWARF_C_READ, NULL)))) {
        dwarf_end(dwarf);
        return error_new("%s", dwarf_errmsg(-1));
    }
    if (shared)
        dwarf_setalt(dwarf, shared);
    struct debug_info *info = *opened = memory_zeroed(1, sizeof(*info));
    *info = (struct debug_info){.file = file,
                                .dwarf = dwarf,
                                .supplement = shared,
                                .code_start = elf_file_code_start(file)};
    /* Each unit is asked for its ranges, since clang writes no .debug_aranges. */
    Dwarf_Die die;
    int outcome;
    for (Dwarf_CU *unit = NULL;
         (outcome = dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL)) == 0;)
        if (die.addr)
            add_scope(info, &info->units, &die, 0);
    ranges_sort(&info->units.ranges);
    return outcome < 0 && !info->units.scopes.count ? error_new("%s", dwarf_errmsg(-1)) : NULL;
}

Dwarf *debug_info_dwarf(const struct debug_info *info)
{
    return info->dwarf;
}

static void release_parts(struct parts *parts)
{
    vector_free(&parts->scopes);
    ranges_free(&parts->ranges);
    vector_free(&parts->call_sites);
    map_free(&parts->defined_names);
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
    map_free(&info->defined_names);
    dwarf_end(info->dwarf);
    dwarf_end(info->supplement);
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

static void collect_functions(const struct debug_info *info, struct parts *parts, Dwarf_Die *parent,
                              int nesting)
{
    if (nesting > DEEPEST_NESTING)
        return;
    FOR_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration))
            continue;
        if (tag == DW_TAG_subprogram)
            add_scope(info, parts, &die, 0);
        if (may_hold_functions(tag))
            collect_functions(info, parts, &die, nesting + 1);
    }
}

static void collect_calls(const struct debug_info *info, struct parts *parts, Dwarf_Die *parent,
                          size_t caller, int nesting)
{
    if (nesting > DEEPEST_NESTING)
        return;
    FOR_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(&die);
        size_t call = tag == DW_TAG_inlined_subroutine ? add_scope(info, parts, &die, caller) : 0;
        if (call || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
            tag == DW_TAG_catch_block)
            collect_calls(info, parts, &die, call ?: caller, nesting + 1);
    }
}

static void read_unit(const struct debug_info *info, Dwarf_Die *unit, struct parts *functions)
{
    debug_lines_hide_discarded(info->file, unit);
    /* With -gsplit-dwarf the functions are in a .dwo file, or in a package of those. */
    uint8_t type = 0;
    uint64_t id = 0;
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, &id, NULL, NULL);
    /* In DWARF 4, libdw takes a skeleton that has children for the split unit itself. */
    bool is_skeleton = type == DW_UT_skeleton || type == DW_UT_split_compile;
    if (!is_skeleton || (type == DW_UT_skeleton && split.addr)) {
        collect_functions(info, functions, is_skeleton ? &split : unit, 0);
        return;
    }
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute)
                                            ?: dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
    functions->missing =
        (struct split_unit){intern(name ?: ".dwo"), id, dwarf_haschildren(unit) > 0};
}

static struct parts *parts_of(struct debug_info *info, struct scope *scope)
{
    if (scope->parts)
        return scope->parts;
    scope->parts = memory_zeroed(1, sizeof(*scope->parts));
    vector_push(&info->all_parts, scope->parts);
    if (dwarf_tag(&scope->die) == DW_TAG_subprogram) {
        collect_calls(info, scope->parts, &scope->die, 0, 0);
    } else {
        read_unit(info, &scope->die, scope->parts);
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

static void name_frame(struct debug_info *info, Dwarf_Die *die, struct frame *frame)
{
    Dwarf_Die declaration = die_declaration(die);
    uint64_t *known = map_at(&info->name_of_entry, (uintptr_t)declaration.addr);
    if (!*known) {
        debug_name_function(die, vector_extend(&info->names, 1));
        *known = info->names.count;
    }
    frame->function = info->names.items[*known - 1].function;
    frame->parameters = info->names.items[*known - 1].parameters;
    frame->symbol = info->names.items[*known - 1].symbol;
}

/* A unit's ranges may span other units' code, so the one to believe has a function there. */
static struct scope *unit_at(struct debug_info *info, uint64_t address)
{
    struct scope *first = NULL;
    for (const struct range *range = NULL;
         (range = ranges_find(&info->units.ranges, address, range));) {
        struct scope *unit = &info->units.scopes.items[range->value];
        if (innermost(parts_of(info, unit), address))
            return unit;
        first = first ?: unit;
    }
    return first;
}

bool debug_info_unit(struct debug_info *info, uint64_t address, Dwarf_Die *unit)
{
    const struct scope *scope = unit_at(info, address);
    Dwarf_Die split = {0};
    if (!scope)
        return false;
    dwarf_cu_info(scope->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    *unit = split.addr ? split : scope->die;
    return true;
}

/* The assembler describes each alias as a function of its own. */
static bool is_assembly(Dwarf_Die *unit)
{
    return dwarf_srclang(unit) == DW_LANG_Mips_Assembler;
}

void debug_info_functions(struct debug_info *info, uint64_t address, struct frame_list *functions)
{
    struct scope *unit = unit_at(info, address);
    if (!unit || is_assembly(&unit->die))
        return;
    for (const struct range *range = NULL;
         (range = ranges_find(&unit->parts->ranges, address, range));)
        name_frame(info, &unit->parts->scopes.items[range->value].die, vector_extend(functions, 1));
}

struct split_unit debug_info_frames(struct debug_info *info, uint64_t address, bool is_folded,
                                    struct frame_list *frames)
{
    info->entries.count = 0;
    struct scope *unit = unit_at(info, address);
    if (!unit)
        return (struct split_unit){0};
    struct scope *function = innermost(unit->parts, address);
    /* The line alone may be an inlined function's, and would be wrong beside the symbol's name. */
    if (!function && unit->parts->missing.name)
        return unit->parts->missing;
    struct parts *calls = function ? parts_of(info, function) : NULL;
    struct scope *call = function ? innermost(calls, address) : NULL;
    struct frame frame = debug_lines_at(&unit->die, address,
                                        is_folded && function ? &(call ?: function)->die : NULL);
    if (function) {
        for (; call; call = call->caller ? &calls->scopes.items[call->caller - 1] : NULL) {
            name_frame(info, &call->die, &frame);
            frame.inlined = true;
            if (frame.function) {
                vector_push(frames, frame);
                vector_push(&info->entries, call->die);
            }
            frame = debug_lines_of_call(&unit->die, &call->die);
        }
        name_frame(info, &function->die, &frame);
        vector_push(&info->entries, function->die);
    }
    vector_push(frames, frame);
    return (struct split_unit){0};
}

struct call_sites debug_info_call_sites(struct debug_info *info, uint64_t address)
{
    struct scope *unit = unit_at(info, address);
    struct scope *function = unit ? innermost(unit->parts, address) : NULL;
    if (!function)
        return (struct call_sites){0};
    struct parts *parts = parts_of(info, function);
    if (!parts->has_call_sites)
        call_sites_read(&function->die, &parts->call_sites);
    parts->has_call_sites = true;
    return parts->call_sites;
}

/* gcc describes a function that it merged with another, but gives the entry no code. */
static void note_defined_names(struct map *names, Dwarf_Die *unit)
{
    if (is_assembly(unit))
        return;
    FOR_EACH_CHILD (die, unit) {
        if (dwarf_tag(&die) != DW_TAG_subprogram || dwarf_hasattr(&die, DW_AT_declaration) ||
            dwarf_hasattr(&die, DW_AT_inline))
            continue;
        const char *name = die_text(&die, DW_AT_name);
        if (name)
            *map_at(names, (uintptr_t)intern(name)) = 1;
    }
}

bool debug_info_defines(struct debug_info *info, const char *name)
{
    if (!info->has_defined_names) {
        info->has_defined_names = true;
        Dwarf_Die die, split;
        uint8_t type;
        for (Dwarf_CU *unit = NULL;
             dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, &split) == 0;)
            note_defined_names(&info->defined_names,
                               type == DW_UT_skeleton && split.addr ? &split : &die);
    }
    return map_get(&info->defined_names, (uintptr_t)name);
}

bool debug_info_unit_defines(struct debug_info *info, uint64_t address, const char *name)
{
    struct scope *unit = unit_at(info, address);
    Dwarf_Die die;
    if (!unit)
        return false;
    if (!unit->parts->has_defined_names && debug_info_unit(info, address, &die))
        note_defined_names(&unit->parts->defined_names, &die);
    unit->parts->has_defined_names = true;
    return map_get(&unit->parts->defined_names, (uintptr_t)name);
}

enum signature debug_info_signature(struct debug_info *info, uint64_t address, size_t level,
                                    size_t count)
{
    struct frame_list frames = {0};
    debug_info_frames(info, address, false, &frames);
    vector_free(&frames);
    if (info->entries.count != count)
        return SIGNATURE_UNKNOWN;
    /* Such names are the standard library's, whose functions are known by name. */
    const char *name = die_text(&info->entries.items[level], DW_AT_name);
    return name && *name != '_' ? debug_signature(&info->entries.items[level]) : SIGNATURE_UNKNOWN;
}

const char *debug_info_field(struct debug_info *info, uint64_t address, uint64_t size,
                             uint64_t offset)
{
    struct frame_list frames = {0};
    debug_info_frames(info, address, false, &frames);
    vector_free(&frames);
    const char *field = NULL;
    for (size_t i = 0; !field && i < info->entries.count; i++)
        field = debug_field(&info->entries.items[i], size, offset);
    return field;
}
