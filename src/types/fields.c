#include "types/fields.h"

#include <dwarf.h>

#include "types/dwarf_types.h"

enum { DEEPEST = 64, MOST_SLACK = 31 };

struct search {
    struct types types;
    uint64_t address;
    VECTOR(struct type *) pointed; /* To by variables; and then to by those. */
};

static void add_targets(struct search *search, struct type *type)
{
    dwarf_types_lay_out(&search->types, type);
    for (size_t i = 0; i < type->slots.count; i++)
        if (type->slots.items[i].kind <= SLOT_POINTER)
            vector_push(&search->pointed, type->slots.items[i].target);
}

/* An inlined function's variables are taken from its abstract copy too, which is complete. */
static void add_scope(struct search *search, Dwarf_Die *scope, bool is_in_function, int depth)
{
    Dwarf_Die entry, origin;
    Dwarf_Attribute attribute;
    if (depth > DEEPEST)
        return;
    if (dwarf_formref_die(dwarf_attr(scope, DW_AT_abstract_origin, &attribute), &origin))
        add_scope(search, &origin, is_in_function, depth + DEEPEST / 2);
    if (dwarf_child(scope, &entry) != 0)
        return;
    do {
        const int tag = dwarf_tag(&entry);
        struct type *type;
        if (tag == DW_TAG_namespace)
            add_scope(search, &entry, false, depth + 1);
        else if (dwarf_haspc(&entry, search->address) == 1)
            add_scope(search, &entry, true, depth + 1);
        else if (is_in_function && (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
                 (type = dwarf_types_of(&search->types, &entry)))
            add_targets(search, type);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

const char *fields_name(Dwarf_Die *unit, uint64_t address, uint64_t size, uint64_t offset)
{
    struct search search = {.address = address};
    const char *name = NULL;
    bool is_ambiguous = false;
    dwarf_types_index_unit(&search.types, unit);
    add_scope(&search, unit, false, 0);
    for (size_t i = 0, round = 0; round < 2 && !name; round++) {
        for (const size_t end = search.pointed.count; i < end; i++) {
            struct type *type = search.pointed.items[i];
            add_targets(&search, type);
            const bool fits = type->is_record && type->size <= size &&
                              (size - type->size <= MOST_SLACK || type->tail.target);
            const char *field = fits ? type_field_name(type, offset) : NULL;
            is_ambiguous |= field && name && field != name;
            name = name ?: field;
        }
    }
    vector_free(&search.pointed);
    types_free(&search.types);
    return is_ambiguous ? NULL : name;
}
