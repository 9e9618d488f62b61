#include "types/rust.h"

#include <dwarf.h>

#include "util/intern.h"
#include "util/text.h"

bool rust_is_standard(const char *name)
{
    return text_starts_with(name, "alloc::") || text_starts_with(name, "core::") ||
           text_starts_with(name, "hashbrown::") || *name == '&';
}

/* `name` may be NULL. */
static bool find_child(Dwarf_Die *parent, int tag, const char *name, Dwarf_Die *child)
{
    for (int status = dwarf_child(parent, child); status == 0;
         status = dwarf_siblingof(child, child))
        if (dwarf_tag(child) == tag && (!name || strcmp(dwarf_diename(child) ?: "", name) == 0))
            return true;
    return false;
}

/* Adds the member's offset to `*offset`. NULL if there is none. */
static struct type *member_of(struct types *types, struct type *type, const char *name,
                              const struct type_source *source, uint64_t *offset)
{
    Dwarf_Die member;
    Dwarf_Attribute attribute;
    Dwarf_Word place;
    if (!type || !type->is_record || !find_child(&type->entry, DW_TAG_member, name, &member) ||
        dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &place) != 0)
        return NULL;
    *offset += place;
    return source->type_of(types, &member);
}

/* An Option is its value, behind a tag if that has no spare bits. Other enums may hold anything. */
static void lay_out_enum(struct types *types, struct type *type, const struct type_source *source)
{
    Dwarf_Die some, parameter;
    struct type *value = text_starts_with(type->name, "core::option::Option<") &&
                                 find_child(&type->entry, DW_TAG_structure_type, "Some", &some) &&
                                 find_child(&some, DW_TAG_template_type_parameter, NULL, &parameter)
                             ? source->type_of(types, &parameter)
                             : NULL;
    if (value && value->size <= type->size)
        type_embed(type, type->size - value->size, source->lay_out(types, value), "");
    else if (type->size >= sizeof(uintptr_t))
        type_add_slot(type, SLOT_OPAQUE, 0, type->size, NULL);
}

void rust_correct(struct types *types, struct type *type, const struct type_source *source)
{
    Dwarf_Die child;
    if (find_child(&type->entry, DW_TAG_variant_part, NULL, &child)) {
        lay_out_enum(types, type, source);
        return;
    }
    struct type *element = rust_is_standard(type->name) && type->slots.count == 1
                               ? containers_parameter(types, type, 0, source)
                               : NULL;
    struct slot *slot = type->slots.items;
    uint64_t count = 0;
    if (!element || !element->size)
        return;
    if (text_starts_with(type->name, "alloc::raw_vec::RawVec<")) {
        slot->target = element;
    } else if (text_starts_with(type->name, "alloc::vec::Vec<") &&
               member_of(types, type, "len", source, &count)) {
        slot->kind = SLOT_COUNTED;
        slot->count_distance = (int32_t)(count - slot->offset);
    } else if (text_starts_with(type->name, "hashbrown::raw::RawTable<") &&
               member_of(types, member_of(types, type, "table", source, &count), "bucket_mask",
                         source, &count)) {
        *slot = (struct slot){SLOT_SWISS_TABLE, slot->offset, slot->size,
                              element,          slot->label,  (int32_t)(count - slot->offset)};
    }
}
