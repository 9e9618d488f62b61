/* Names a field of an object that is gone, by the variables of a function that handled it. */
#pragma once

#include "types/type.h"

/* The pointer at `offset` in a block of `size` bytes, as "ticket.note". The block's type is taken
 * from the pointers that are in scope at the ELF `address` in `unit`, or failing that from the
 * records that those point to. NULL if none fits, or if two disagree. */
const char *fields_name(Dwarf_Die *unit, uint64_t address, uint64_t size, uint64_t offset);
