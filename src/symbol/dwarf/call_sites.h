/* The calls that a function makes, as an optimising compiler describes them in DWARF. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "util/vector.h"

struct call_site {
    uint64_t address;   /* Inside the instruction. */
    uint64_t target;    /* Inside the function that it calls; 0 if only `symbol` tells. */
    const char *symbol; /* That function's, interned; NULL if the call is through a pointer. */
    bool is_tail_call;
};

NAMED_VECTOR(call_sites, struct call_site);

/* Appends those of the function, and of what is inlined into it. */
void call_sites_read(Dwarf_Die *function, struct call_sites *sites);
