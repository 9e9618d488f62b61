#include "types/dwarf_types.h"

#include <dwarf.h>

#include "symbol/dwarf/die.h"
#include "types/containers.h"
#include "types/rust.h"
#include "util/intern.h"
#include "util/text.h"

enum { DEEPEST = 64, AMBIGUOUS = 1 };

static bool follow(Dwarf_Die *entry, unsigned name, Dwarf_Die *result)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(entry, name, &attribute), result);
}

static uint64_t number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static const char *qualified_name(const struct types *types, Dwarf_Die *entry)
{
    Dwarf_Die declared = *entry;
    follow(entry, DW_AT_specification, &declared);
    const char *name = dwarf_diename(entry), *scope;
    const uint64_t known = map_get(&types->scope_of_entry, (uintptr_t)declared.addr);
    memcpy(&scope, &known, sizeof(scope));
    return name && scope ? intern_format("%s%s", scope, name) : name;
}

struct type *dwarf_types_find(const struct types *types, const char *name)
{
    const uint64_t known = map_get(&types->by_name, (uintptr_t)intern(name));
    return known > AMBIGUOUS ? types->all.items[known - AMBIGUOUS - 1] : NULL;
}

/* Each unit has its own copy of a record. They are one type if name, size and line agree. */
static struct type *define_record(struct types *types, Dwarf_Die *entry, const char *name)
{
    const size_t before = types->all.count;
    struct type *type = type_named(types, type_tidy_name(name), number_of(entry, DW_AT_byte_size),
                                   number_of(entry, DW_AT_decl_line) + 1);
    if (types->all.count == before)
        return type;
    type->entry = *entry;
    type->is_record = true;
    uint64_t *known = map_at(&types->by_name, (uintptr_t)type->name);
    *known = *known ? AMBIGUOUS : AMBIGUOUS + types->all.count;
    if (!text_starts_with(name, "std::") && !rust_is_standard(name) && *name != '_' && *name != '(')
        vector_push(&types->records, type);
    return type;
}

static struct type *type_at(struct types *types, Dwarf_Die entry, int depth);

static struct type *inner_type(struct types *types, Dwarf_Die *owner, int depth)
{
    Dwarf_Die entry;
    return depth < DEEPEST && follow(owner, DW_AT_type, &entry) ? type_at(types, entry, depth + 1)
                                                                : NULL;
}

static struct type *record_at(struct types *types, Dwarf_Die *entry, const char *alias)
{
    const char *name = qualified_name(types, entry) ?: alias;
    if (!dwarf_hasattr(entry, DW_AT_declaration))
        return define_record(
            types, entry,
            name ?: intern_format("(unnamed, at %#lx)", (unsigned long)dwarf_dieoffset(entry)));
    name = name ?: "(unnamed)";
    return dwarf_types_find(types, type_tidy_name(name)) ?: containers_declared(types, name);
}

static struct type *pointer_to(struct types *types, struct type *target)
{
    struct type *type = type_named(types, intern_format("%s*", target ? target->name : "void"),
                                   sizeof(uintptr_t), (uintptr_t)target);
    if (!type->slots.count)
        type_add_slot(type, target ? SLOT_POINTER : SLOT_OPAQUE, 0, type->size, target);
    return type;
}

static struct type *make_type(struct types *types, Dwarf_Die *entry, int depth)
{
    Dwarf_Die inner;
    Dwarf_Word size = 0;
    const int tag = dwarf_tag(entry);
    if (is_record(tag))
        return follow(entry, DW_AT_signature, &inner) && depth < DEEPEST
                   ? type_at(types, inner, depth + 1)
                   : record_at(types, entry, NULL);
    if (tag == DW_TAG_typedef && follow(entry, DW_AT_type, &inner) &&
        is_record(dwarf_tag(&inner)) && !dwarf_diename(&inner) &&
        !dwarf_hasattr(&inner, DW_AT_signature))
        return record_at(types, &inner, qualified_name(types, entry));
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
        tag == DW_TAG_rvalue_reference_type)
        return pointer_to(types, inner_type(types, entry, depth));
    if (tag == DW_TAG_subroutine_type)
        return type_named(types, "function", 0, 0);
    if (tag != DW_TAG_array_type && tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type &&
        tag != DW_TAG_ptr_to_member_type)
        return inner_type(types, entry, depth);
    dwarf_aggregate_size(entry, &size);
    struct type *element = tag == DW_TAG_array_type ? inner_type(types, entry, depth) : NULL;
    if (element) {
        struct type *type =
            type_named(types,
                       intern_format("%s[%lu]", element->name,
                                     (unsigned long)(element->size ? size / element->size : 0)),
                       size, (uintptr_t)element);
        type->entry = *entry;
        return type;
    }
    struct type *type = type_named(types, type_tidy_name(dwarf_diename(entry) ?: "int"), size, 0);
    type->is_character = strcmp(type->name, "char") == 0;
    return type;
}

static struct type *type_at(struct types *types, Dwarf_Die entry, int depth)
{
    struct type *type;
    uint64_t known = map_get(&types->by_entry, (uintptr_t)entry.addr);
    if (!known) {
        known = (uintptr_t)make_type(types, &entry, depth);
        *map_at(&types->by_entry, (uintptr_t)entry.addr) = known;
    }
    memcpy(&type, &known, sizeof(known));
    return type;
}

struct type *dwarf_types_of(struct types *types, Dwarf_Die *owner)
{
    return inner_type(types, owner, 0);
}

static void lay_out_array(struct types *types, struct type *type)
{
    struct type *element = dwarf_types_of(types, &type->entry);
    if (!element || !dwarf_types_lay_out(types, element)->size)
        return;
    /* Before C99, a flexible array was written with one element. */
    if (type->size <= element->size)
        type->tail = (struct slot){SLOT_ARRAY, 0, 0, element, .label = intern("")};
    if (element->slots.count && type->size)
        type_add_slot(type, SLOT_ARRAY, 0, type->size, element);
    else if (element->is_character && type->size > 1)
        type_add_slot(type, SLOT_TEXT, 0, type->size, element);
}

/* The standard library's own members are no part of a path. */
static const char *label_of(const struct type *type, const char *member)
{
    const bool is_private =
        (text_starts_with(type->name, "std::") && !text_starts_with(type->name, "std::pair<")) ||
        text_starts_with(type->name, "boost::") || rust_is_standard(type->name);
    /* Rust's tuples. */
    if (member && text_starts_with(member, "__") && member[2] >= '0' && member[2] <= '9')
        member += 2;
    return !member || is_private ? intern("") : intern_format(".%s", member);
}

static void add_member(struct types *types, struct type *type, Dwarf_Die *member)
{
    const char *name = dwarf_diename(member);
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    struct type *inner = dwarf_types_of(types, member);
    type->is_polymorphic |= name && text_starts_with(name, "_vptr");
    /* Static members and bit fields have no offset, and a virtual base no constant one. */
    if (!inner || (name && text_starts_with(name, "_vptr")) ||
        dwarf_formudata(dwarf_attr(member, DW_AT_data_member_location, &attribute), &offset) != 0)
        return;
    dwarf_types_lay_out(types, inner);
    type->is_polymorphic |= inner->is_polymorphic && dwarf_tag(member) == DW_TAG_inheritance;
    type->tail = inner->tail;
    type->tail.offset += offset;
    type->tail.label = label_of(type, name);
    if (inner != type)
        type_embed(type, offset, inner, type->tail.label);
}

static int compare_slots(const void *left, const void *right)
{
    return COMPARE(((const struct slot *)left)->offset, ((const struct slot *)right)->offset);
}

/* A list's link, such as `struct list_head`, stands for the list, whichever way it is followed. */
static void unlabel_link(struct type *type)
{
    bool is_link = type->size == type->slots.count * sizeof(uintptr_t);
    for (size_t i = 0; i < type->slots.count; i++)
        is_link &= type->slots.items[i].target == type;
    for (size_t i = 0; is_link && i < type->slots.count; i++)
        type->slots.items[i].label = intern("");
}

void dwarf_types_lay_out_now(struct types *types, struct type *type)
{
    type->is_laid_out = true;
    static const struct type_source SOURCE = {dwarf_types_of, dwarf_types_lay_out};
    if (containers_lay_out(types, type, &SOURCE) || !type->entry.addr)
        return;
    const int tag = dwarf_tag(&type->entry);
    if (tag == DW_TAG_array_type) {
        lay_out_array(types, type);
    } else if (tag == DW_TAG_union_type) {
        if (type->size >= sizeof(uintptr_t))
            type_add_slot(type, SLOT_OPAQUE, 0, type->size, NULL);
    } else if (dwarf_haschildren(&type->entry) > 0) {
        FOR_EACH_CHILD (member, &type->entry)
            if (dwarf_tag(&member) == DW_TAG_member || dwarf_tag(&member) == DW_TAG_inheritance)
                add_member(types, type, &member);
        vector_sort(&type->slots, compare_slots);
        unlabel_link(type);
        containers_mark_owners(type);
        rust_correct(types, type, &SOURCE);
    }
}

struct indexing {
    struct types *types;
    VECTOR(Dwarf_Die) variables;
};

static void index_children(struct indexing *indexing, Dwarf_Die *parent, const char *scope,
                           int depth)
{
    struct types *types = indexing->types;
    if (depth > DEEPEST)
        return;
    FOR_EACH_CHILD (entry, parent) {
        const int tag = dwarf_tag(&entry);
        const bool is_declared = dwarf_hasattr(&entry, DW_AT_declaration);
        if (scope && (is_record(tag) || tag == DW_TAG_namespace || tag == DW_TAG_variable ||
                      tag == DW_TAG_typedef || (tag == DW_TAG_member && is_declared)))
            *map_at(&types->scope_of_entry, (uintptr_t)entry.addr) = (uintptr_t)scope;
        if (tag == DW_TAG_variable && dwarf_hasattr(&entry, DW_AT_location)) {
            vector_push(&indexing->variables, entry);
        } else if (tag == DW_TAG_namespace || is_record(tag)) {
            const char *name = qualified_name(types, &entry);
            if (name && is_record(tag) && !is_declared)
                define_record(types, &entry, name);
            if (dwarf_haschildren(&entry))
                index_children(indexing, &entry, name ? intern_format("%s::", name) : scope,
                               depth + 1);
        } else if ((tag == DW_TAG_subprogram && !is_declared) || tag == DW_TAG_lexical_block) {
            index_children(indexing, &entry, NULL, depth + 1);
        } else if (tag == DW_TAG_typedef) {
            Dwarf_Die inner;
            if (follow(&entry, DW_AT_type, &inner) && is_record(dwarf_tag(&inner)) &&
                !dwarf_diename(&inner))
                type_at(types, entry, 0);
        }
    }
}

static bool locate(Dwarf_Die *entry, struct variable *variable)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *steps;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(entry, DW_AT_location, &location), &steps, &count) != 0 ||
        !count || count > 2)
        return false;
    variable->address = steps->number;
    variable->is_thread_local = count == 2 && (steps[1].atom == DW_OP_form_tls_address ||
                                               steps[1].atom == DW_OP_GNU_push_tls_address);
    if (count == 2)
        return variable->is_thread_local;
    if (steps->atom == DW_OP_addrx || steps->atom == DW_OP_GNU_addr_index)
        return dwarf_getlocation_attr(&location, steps, &indexed) == 0 &&
               dwarf_formaddr(&indexed, &variable->address) == 0 && variable->address;
    return steps->atom == DW_OP_addr && variable->address;
}

static void index_units(struct indexing *indexing, Dwarf *dwarf)
{
    Dwarf_Die unit, split;
    uint8_t kind;
    for (Dwarf_CU *at = NULL;
         dwarf && dwarf_get_units(dwarf, at, &at, NULL, &kind, &unit, &split) == 0;)
        if (unit.addr)
            index_children(indexing, kind == DW_UT_skeleton && split.addr ? &split : &unit, NULL,
                           0);
}

void dwarf_types_index(struct types *types, Dwarf *dwarf, struct variable_list *variables)
{
    struct indexing indexing = {.types = types};
    index_units(&indexing, dwarf_getalt(dwarf));
    index_units(&indexing, dwarf);
    for (size_t i = 0; i < indexing.variables.count; i++) {
        Dwarf_Die *entry = &indexing.variables.items[i];
        struct variable variable = {0};
        if (locate(entry, &variable) && (variable.name = qualified_name(types, entry)) &&
            (variable.type = dwarf_types_of(types, entry))) {
            variable.name = type_tidy_name(variable.name);
            vector_push(variables, variable);
        }
    }
    vector_free(&indexing.variables);
}
