/* The name of a function in DWARF, given the entry of its code or of an inlined call to it. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/profile.h"

/* The entry that all copies of the function refer to. */
Dwarf_Die debug_name_declaration(Dwarf_Die *die);

/* Sets the frame's `function`, to NULL if it has no name, and its `symbol`. */
void debug_name_function(Dwarf_Die *die, struct frame *frame);
