/* Classifies a function's declaration in DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/signature.h"

/* `function` is the entry of its code or of an inlined call to it. */
enum signature debug_signature(Dwarf_Die *function);
