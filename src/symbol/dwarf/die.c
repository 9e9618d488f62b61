#include "symbol/dwarf/die.h"

#include <dwarf.h>

/* A bound for damaged files, whose references may form a loop. */
enum { MOST_REFERENCES = 16 };

bool die_follow(Dwarf_Attribute *reference, Dwarf_Die *target)
{
    if (!reference)
        return false;
    /* libdw 0.188 follows DWARF 5's form into the wrong file, but not GNU's equivalent. */
    if (reference->form == DW_FORM_ref_sup4)
        reference->form = DW_FORM_GNU_ref_alt;
    return dwarf_formref_die(reference, target);
}

static bool step_to_origin(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (!die_follow(dwarf_attr(die, DW_AT_abstract_origin, &attribute)
                        ?: dwarf_attr(die, DW_AT_specification, &attribute),
                    &origin))
        return false;
    *die = origin;
    return true;
}

Dwarf_Die die_declaration(Dwarf_Die *die)
{
    Dwarf_Die declaration = *die;
    for (int i = 0; i < MOST_REFERENCES && step_to_origin(&declaration); i++)
        continue;
    return declaration;
}

Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute)
{
    Dwarf_Die entry = *die;
    for (int i = 0; !dwarf_attr(&entry, name, attribute); i++)
        if (i == MOST_REFERENCES || !step_to_origin(&entry))
            return NULL;
    return attribute;
}

const char *die_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(die_attribute(die, name, &attribute));
}

int die_follow_type(Dwarf_Die *die, const char **name)
{
    for (int i = 0; i < MOST_REFERENCES; i++) {
        Dwarf_Attribute attribute;
        if (!die_follow(die_attribute(die, DW_AT_type, &attribute), die))
            return 0;
        if (name)
            *name = die_text(die, DW_AT_name) ?: *name;
        const int tag = dwarf_tag(die);
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type)
            return tag;
    }
    return DW_TAG_unspecified_type;
}
