#include "symbol/dwarf/debug_signature.h"

#include <dwarf.h>
#include <stdbool.h>

#include "symbol/dwarf/debug_name.h"

/* A bound for damaged files, whose references may form a loop. */
enum { MOST_TYPEDEFS = 16 };

/* Moves to the entry's type, past typedefs and qualifiers, and gives its tag; 0 for void. */
static int follow_type(Dwarf_Die *die)
{
    for (int i = 0; i < MOST_TYPEDEFS; i++) {
        Dwarf_Attribute attribute;
        if (!debug_name_follow(debug_name_attribute(die, DW_AT_type, &attribute), die))
            return 0;
        int tag = dwarf_tag(die);
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type)
            return tag;
    }
    return DW_TAG_unspecified_type;
}

/* Under -g1 there are none, and every function seems to return nothing. */
static bool has_types(Dwarf_Die *declaration)
{
    Dwarf_Die unit, die;
    int end = !dwarf_diecu(declaration, &unit, NULL, NULL) || dwarf_child(&unit, &die);
    while (!end && dwarf_tag(&die) != DW_TAG_base_type && dwarf_tag(&die) != DW_TAG_imported_unit)
        end = dwarf_siblingof(&die, &die);
    return !end;
}

enum signature debug_signature(Dwarf_Die *function)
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
        if (tag == 0 && !has_types(&declaration))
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
