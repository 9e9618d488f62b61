/* A linker (--icf) or compiler may fold functions with identical code into one, after which an
 * address cannot tell which was called. Aliases, such as strdup and __strdup, are one function. */
#pragma once

#include "symbol/dwarf/debug_info.h"
#include "symbol/elf/symbol_table.h"

/* The functions that share the code at an ELF address, as interned text like "a, b and 3 more".
 * NULL if there is only one. `info` may be NULL. */
const char *folding_list(struct symbol_table *table, struct debug_info *info, uint64_t address);
