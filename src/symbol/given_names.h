/* Names that came with another tool's profile. */
#pragma once

#include "profile/profile.h"

/* Demangles those that the tool left as the linker has them. */
void given_names_demangle(struct profile *profile);
