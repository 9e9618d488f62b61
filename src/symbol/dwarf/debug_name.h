/* The name of a function in DWARF, given the entry of its code or of an inlined call to it. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/profile.h"

/* Sets the frame's `function`, to NULL if it has no name, and its `parameters` and `symbol`. */
void debug_name_function(Dwarf_Die *die, struct frame *frame);
