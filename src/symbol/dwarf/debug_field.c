#include "symbol/dwarf/debug_field.h"

#include <dwarf.h>
#include <string.h>

#include "symbol/dwarf/die.h"
#include "util/intern.h"
#include "util/text.h"

/* A bound for damaged files, whose references may form a loop. */
enum { DEEPEST = 16 };

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

static const char *member_at(Dwarf_Die *record, uint64_t offset, int depth);

/* What follows a member's name on the way to a pointer at that offset in it, or NULL. */
static const char *rest_of_member(Dwarf_Die type, uint64_t offset, int depth)
{
    const int tag = die_follow_type(&type, NULL);
    Dwarf_Word size;
    if (!tag || dwarf_aggregate_size(&type, &size) != 0 || offset >= size)
        return NULL;
    if (is_record(tag))
        return member_at(&type, offset, depth + 1);
    return tag == DW_TAG_array_type                                 ? "[]"
           : tag == DW_TAG_pointer_type || tag == DW_TAG_union_type ? ""
                                                                    : NULL;
}

static const char *member_at(Dwarf_Die *record, uint64_t offset, int depth)
{
    if (depth > DEEPEST)
        return NULL;
    FOR_EACH_CHILD (member, record) {
        Dwarf_Attribute attribute;
        Dwarf_Word start;
        if (dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &start) ||
            start > offset)
            continue;
        const char *rest = rest_of_member(member, offset - start, depth),
                   *name = die_text(&member, DW_AT_name);
        /* The standard library's members are not what a programmer wrote. */
        if (rest && name && (text_starts_with(name, "_M_") || text_starts_with(name, "__")))
            return "";
        if (rest)
            return name ? intern_format(".%s%s", name, rest) : rest;
    }
    return NULL;
}

struct search {
    uint64_t size, offset;
    const char *field;
    bool is_ambiguous;
};

static void try_variable(Dwarf_Die type, struct search *search)
{
    const char *name = NULL;
    const int tag = die_follow_type(&type, NULL);
    if ((tag != DW_TAG_pointer_type && tag != DW_TAG_reference_type) ||
        !is_record(die_follow_type(&type, &name)) || !name ||
        (uint64_t)dwarf_bytesize(&type) != search->size)
        return;
    const char *member = member_at(&type, search->offset, 0);
    const char *field = member && *member ? intern_format("%s%s", name, member) : NULL;
    search->is_ambiguous |= field && search->field && field != search->field;
    search->field = field ?: search->field;
}

static void try_scope(Dwarf_Die *scope, struct search *search, int depth)
{
    FOR_EACH_CHILD (die, scope) {
        const int tag = dwarf_tag(&die);
        if (tag == DW_TAG_formal_parameter || tag == DW_TAG_variable)
            try_variable(die, search);
        else if (tag == DW_TAG_lexical_block && depth < DEEPEST)
            try_scope(&die, search, depth + 1);
    }
}

const char *debug_field(Dwarf_Die *function, uint64_t size, uint64_t offset)
{
    struct search search = {size, .offset = offset};
    try_scope(function, &search, 0);
    return search.is_ambiguous ? NULL : search.field;
}
