#include "symbol/dwarf/debug_signature.h"

#include <dwarf.h>
#include <stdbool.h>

#include "symbol/dwarf/die.h"

/* Under -g1 there are none, and every function seems to return nothing. */
static bool has_types(Dwarf_Die *declaration)
{
    Dwarf_Die unit;
    if (!dwarf_diecu(declaration, &unit, NULL, NULL))
        return false;
    FOR_EACH_CHILD (die, &unit)
        if (dwarf_tag(&die) == DW_TAG_base_type || dwarf_tag(&die) == DW_TAG_imported_unit)
            return true;
    return false;
}

enum signature debug_signature(Dwarf_Die *function)
{
    Dwarf_Die declaration = die_declaration(function), type;
    bool takes_number = false, takes_size = false, has_result_parameter = false;
    FOR_EACH_CHILD (parameter, &declaration) {
        type = parameter;
        int tag =
            dwarf_tag(&parameter) == DW_TAG_formal_parameter ? die_follow_type(&type, NULL) : 0;
        takes_number |= tag == DW_TAG_base_type;
        takes_size |= tag == DW_TAG_base_type && dwarf_bytesize(&type) == sizeof(uint64_t);
        has_result_parameter |=
            tag == DW_TAG_pointer_type && die_follow_type(&type, NULL) == DW_TAG_pointer_type;
    }
    type = *function;
    int tag = die_follow_type(&type, NULL);
    if (tag == 0 || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) {
        if (tag == 0 && !has_types(&declaration))
            return SIGNATURE_UNKNOWN;
        return has_result_parameter ? SIGNATURE_POINTER : SIGNATURE_NO_POINTER;
    }
    if (tag != DW_TAG_pointer_type)
        return SIGNATURE_POINTER; /* A structure may hold one. */
    tag = die_follow_type(&type, NULL);
    bool is_bytes = tag == DW_TAG_base_type && dwarf_bytesize(&type) == 1;
    return (tag == 0 && takes_number) || (is_bytes && takes_size) ? SIGNATURE_LIKE_MALLOC
                                                                  : SIGNATURE_POINTER;
}
