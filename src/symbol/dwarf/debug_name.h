/* The name of a function in DWARF, given the entry of its code or of an inlined call to it. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/profile.h"

/* As dwarf_formref_die and dwarf_attr_integrate, but right for every supplementary file. */
bool debug_name_follow(Dwarf_Attribute *reference, Dwarf_Die *target);
Dwarf_Attribute *debug_name_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute);

/* The entry that all copies of the function refer to. */
Dwarf_Die debug_name_declaration(Dwarf_Die *die);

/* Sets the frame's `function`, to NULL if it has no name, and its `parameters` and `symbol`. */
void debug_name_function(Dwarf_Die *die, struct frame *frame);
