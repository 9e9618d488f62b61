/* From linkers' names to people's. Results are interned. */
#pragma once

#include "profile/profile.h"

/* A C++ or Rust name without parameters or hash; NULL if `symbol` is neither. */
const char *demangle_mangled(const char *symbol);

/* The same for any symbol. A compiler's copy of a function ("parse.cold") reads as the function. */
const char *demangle_any(const char *symbol);

/* Demangles the names that came with another tool's profile. */
void demangle_profile(struct profile *profile);
