/* Files and lines from a unit's line table. The results have only `file` and `line`. */
#pragma once

#include <elfutils/libdw.h>

#include "profile/profile.h"
#include "symbol/elf/elf_file.h"

/* Call it once for a unit, before its first line is asked for. The linker leaves the lines of code
 * that it discarded at address 0, from where they reach over real code, and libdw sorts the rows of
 * both together. This moves them out of the way. */
void debug_lines_hide_discarded(const struct elf_file *file, Dwarf_Die *unit);

/* If several functions were folded into the code at the address, pass the one whose line is wanted.
 */
struct frame debug_lines_at(Dwarf_Die *unit, uint64_t address, Dwarf_Die *folded_function);

/* Where an inlined call was made. */
struct frame debug_lines_of_call(Dwarf_Die *unit, Dwarf_Die *call);
