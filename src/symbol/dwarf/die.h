/* Reads DWARF's debugging information entries. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Declares the Dwarf_Die `child`, and loops over the children of `parent` with it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is declared */
#define FOR_EACH_CHILD(child, parent)                                                              \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_;             \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As dwarf_formref_die and dwarf_attr_integrate, but right for every supplementary file. */
bool die_follow(Dwarf_Attribute *reference, Dwarf_Die *target);
Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute);

/* Such an attribute's string, or NULL. */
const char *die_text(Dwarf_Die *die, unsigned name);

/* The entry that all copies of a function refer to. */
Dwarf_Die die_declaration(Dwarf_Die *die);

/* Moves to the entry's type, past typedefs and qualifiers, and gives its tag; 0 for void. `name`,
 * unless NULL, gets the last name on the way. */
int die_follow_type(Dwarf_Die *die, const char **name);
