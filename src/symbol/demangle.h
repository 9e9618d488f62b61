/* From linkers' names to people's. Results are interned. */
#pragma once

#include "profile/profile.h"

/* A C++, Rust or Fortran name without parameters or hash; NULL if `symbol` is none of those. */
const char *demangle_mangled(const char *symbol);

/* The same for any symbol. A compiler's copy of a function ("parse.cold") reads as the function. */
const char *demangle_any(const char *symbol);

/* What follows the name of a C++ function, such as "(int) const"; NULL for other symbols. */
const char *demangle_parameters(const char *symbol);

/* Demangles the names that came with another tool's profile. */
void demangle_profile(struct profile *profile);
