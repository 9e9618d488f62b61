/* Names a member of a block that no longer exists, from the variables of code that handled it. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

/* As "ticket.note", if the function's variables point to one record of that size with a pointer at
 * that offset; otherwise NULL. Interned. */
const char *debug_field(Dwarf_Die *function, uint64_t size, uint64_t offset);
