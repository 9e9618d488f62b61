/* A function that ends by jumping to another leaves no frame. DWARF tells which function each call
 * instruction calls, so where that is not the next on the stack, this puts it back. */
#pragma once

#include "symbol/binary.h"

/* Gives the binary of one of the profile's modules, opening it if need be. */
typedef struct binary *tail_calls_opener(void *context, const struct profile *profile,
                                         const struct module *module);

/* The profile's locations are named already. Those that this adds come last, and their frames are
 * marked `is_tail_call`. */
void tail_calls_restore(struct profile *profile, tail_calls_opener *open, void *context);
