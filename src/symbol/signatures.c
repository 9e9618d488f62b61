#include "symbol/signatures.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "symbol/debug_name.h"
#include "symbol/search.h"
#include "util/ranges.h"

/* Bounds for damaged files. */
enum { DEEPEST_NESTING = 256, MOST_TYPEDEFS = 16 };

struct binary {
    struct module module;
    bool tried;
    struct elf_file file, debug_file;
    Dwarf *dwarf;
    VECTOR(Dwarf_Die) units;
    struct ranges ranges;
    struct map units_read;
    struct map unit_has_types;    /* Plus 1. */
    struct map signature_of_name; /* By unit and name. A bit for each signature seen. */
};

struct place {
    size_t binary;
    uint64_t address; /* As in the process. */
};

struct signatures {
    struct search search;
    VECTOR(struct binary) binaries;
    VECTOR(struct place) places;
    struct map binary_of_module, place_of_function; /* Plus 1. */
};

struct signatures *signatures_new(const char *const *folders, size_t folder_count)
{
    struct signatures *signatures = memory_zeroed(1, sizeof(*signatures));
    vector_append(&signatures->search.folders, folders, folder_count);
    return signatures;
}

void signatures_free(struct signatures *signatures)
{
    if (!signatures)
        return;
    for (size_t i = 0; i < signatures->binaries.count; i++) {
        struct binary *binary = &signatures->binaries.items[i];
        dwarf_end(binary->dwarf);
        elf_file_close(&binary->file);
        elf_file_close(&binary->debug_file);
        vector_free(&binary->units);
        ranges_free(&binary->ranges);
        map_free(&binary->units_read);
        map_free(&binary->unit_has_types);
        map_free(&binary->signature_of_name);
    }
    vector_free(&signatures->binaries);
    vector_free(&signatures->places);
    map_free(&signatures->binary_of_module);
    map_free(&signatures->place_of_function);
    search_free(&signatures->search);
    free(signatures);
}

static uint64_t function_key(const struct frame *frame)
{
    return map_hash((uintptr_t)frame->function) ^ (uintptr_t)frame->file;
}

/* One file may be loaded at several addresses, so places are kept relative to its first. */
static struct place place_in(struct signatures *signatures, const struct module *module,
                             uint64_t address)
{
    uint64_t key = map_hash(map_hash((uintptr_t)module->path) ^ (uintptr_t)module->build_id);
    uint64_t *known = map_at(&signatures->binary_of_module, key ^ module->offset);
    if (!*known) {
        vector_push(&signatures->binaries, {.module = *module});
        *known = signatures->binaries.count;
    }
    uint64_t first_start = signatures->binaries.items[*known - 1].module.start;
    return (struct place){*known - 1, address - module->start + first_start};
}

void signatures_note(struct signatures *signatures, const struct profile *profile)
{
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (location->module == NO_MODULE || !profile->modules.items[location->module].path)
            continue;
        for (size_t j = 0; j < location->frame_count && location->frames[j].file; j++) {
            uint64_t *known =
                map_at(&signatures->place_of_function, function_key(&location->frames[j]));
            if (*known)
                continue;
            const struct module *module = &profile->modules.items[location->module];
            vector_push(&signatures->places, place_in(signatures, module, location->address));
            *known = signatures->places.count;
        }
    }
}

static void open_binary(struct search *search, struct binary *binary)
{
    binary->tried = true;
    /* The symbolizer has already said what is missing. */
    error_free(search_binary(search, &binary->module, &binary->file));
    const struct elf_file *source = &binary->file;
    if (!elf_file_has_debug_info(source) &&
        search_debug_file(search, &binary->module, source, &binary->debug_file))
        source = &binary->debug_file;
    if (elf_file_has_debug_info(source))
        binary->dwarf = dwarf_begin_elf(source->elf, DWARF_C_READ, NULL);
    elf_file_detach(&binary->file);
    elf_file_detach(&binary->debug_file);
    if (!binary->dwarf)
        return;
    Dwarf_Die die, split;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(binary->dwarf, unit, &unit, NULL, &type, &die, &split) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; die.addr && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
            if (start)
                ranges_add(&binary->ranges, start, end, binary->units.count);
        vector_push(&binary->units, type == DW_UT_skeleton && split.addr ? split : die);
    }
    ranges_sort(&binary->ranges);
}

/* Moves to the entry's type, past typedefs and qualifiers, and gives its tag; 0 for void. */
static int follow_type(Dwarf_Die *die)
{
    for (int i = 0; i < MOST_TYPEDEFS; i++) {
        Dwarf_Attribute attribute;
        if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), die))
            return 0;
        int tag = dwarf_tag(die);
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type)
            return tag;
    }
    return DW_TAG_unspecified_type;
}

/* Under -g1 there are none, and every function seems to return nothing. */
static bool has_types(struct binary *binary, Dwarf_Die *declaration)
{
    Dwarf_Die unit, die;
    if (!dwarf_diecu(declaration, &unit, NULL, NULL))
        return false;
    uint64_t *known = map_at(&binary->unit_has_types, (uintptr_t)unit.addr);
    if (!*known) {
        int end = dwarf_child(&unit, &die);
        while (!end && dwarf_tag(&die) != DW_TAG_base_type)
            end = dwarf_siblingof(&die, &die);
        *known = 1 + !end;
    }
    return *known - 1;
}

static enum signature classify(struct binary *binary, Dwarf_Die *function)
{
    Dwarf_Die declaration = debug_name_declaration(function), parameter, type;
    bool takes_number = false, takes_size = false, has_result_parameter = false;
    for (int end = dwarf_child(&declaration, &parameter); !end;
         end = dwarf_siblingof(&parameter, &parameter)) {
        type = parameter;
        int tag = dwarf_tag(&parameter) == DW_TAG_formal_parameter ? follow_type(&type) : 0;
        takes_number |= tag == DW_TAG_base_type;
        takes_size |= tag == DW_TAG_base_type && dwarf_bytesize(&type) == sizeof(uint64_t);
        has_result_parameter |=
            tag == DW_TAG_pointer_type && follow_type(&type) == DW_TAG_pointer_type;
    }
    type = *function;
    int tag = follow_type(&type);
    if (tag == 0 || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) {
        if (tag == 0 && !has_types(binary, &declaration))
            return SIGNATURE_UNKNOWN;
        return has_result_parameter ? SIGNATURE_POINTER : SIGNATURE_NO_POINTER;
    }
    if (tag != DW_TAG_pointer_type)
        return SIGNATURE_POINTER; /* A structure may hold one. */
    tag = follow_type(&type);
    bool is_bytes = tag == DW_TAG_base_type && dwarf_bytesize(&type) == 1;
    return (tag == 0 && takes_number) || (is_bytes && takes_size) ? SIGNATURE_LIKE_MALLOC
                                                                  : SIGNATURE_POINTER;
}

static uint64_t name_key(size_t unit, const char *name)
{
    uint64_t key = unit;
    for (; *name; name++)
        key = map_hash(key + (uint8_t)*name);
    return key;
}

static void note_function(struct binary *binary, size_t unit, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute));
    const char *symbol =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    if (!name || *name == '_' || (symbol && strncmp(symbol, "_ZNSt", 5) == 0))
        return; /* The standard library, which is most of a C++ unit, is known by name. */
    uint64_t bit = 1 << classify(binary, die);
    *map_at(&binary->signature_of_name, name_key(unit, name)) |= bit;
    if (symbol)
        *map_at(&binary->signature_of_name, name_key(unit, symbol)) |= bit;
}

static void read_functions(struct binary *binary, size_t unit, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;
    if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine ||
            (tag == DW_TAG_subprogram && !dwarf_hasattr(&die, DW_AT_declaration)))
            note_function(binary, unit, &die);
        read_functions(binary, unit, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static enum signature find_in_unit(struct binary *binary, size_t unit, const struct frame *frame)
{
    if (!(*map_at(&binary->units_read, unit))++ && binary->units.items[unit].addr)
        read_functions(binary, unit, &binary->units.items[unit], 0);
    const char *colon = strrchr(frame->function, ':');
    uint64_t bits =
        frame->symbol ? map_get(&binary->signature_of_name, name_key(unit, frame->symbol)) : 0;
    if (!bits)
        bits = map_get(&binary->signature_of_name,
                       name_key(unit, colon ? colon + 1 : frame->function));
    /* Functions of one name that differ tell nothing. */
    return __builtin_popcountll(bits) == 1 ? __builtin_ctzll(bits) : SIGNATURE_UNKNOWN;
}

enum signature signatures_find(struct signatures *signatures, const struct frame *frame)
{
    uint64_t known = map_get(&signatures->place_of_function, function_key(frame));
    if (!known)
        return SIGNATURE_UNKNOWN;
    struct place place = signatures->places.items[known - 1];
    struct binary *binary = &signatures->binaries.items[place.binary];
    if (!binary->tried)
        open_binary(&signatures->search, binary);
    const struct module *module = &binary->module;
    uint64_t address = place.address - module->bias;
    if (!binary->dwarf ||
        (!module->has_bias &&
         !elf_file_code_address(&binary->file, place.address - module->start + module->offset,
                                &address)))
        return SIGNATURE_UNKNOWN;
    enum signature signature = SIGNATURE_UNKNOWN;
    for (const struct range *range = NULL;
         !signature && (range = ranges_find(&binary->ranges, address, range));)
        signature = find_in_unit(binary, range->value, frame);
    return signature;
}
