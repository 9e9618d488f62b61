/* Rust's standard containers. DWARF declares their buffers as bytes, and enums have no members. */
#pragma once

#include "types/containers.h"

/* Whether that is the name of a type in Rust's standard library, or of a slice. */
bool rust_is_standard(const char *name);

/* Corrects the slots of a record that has been laid out by its members. */
void rust_correct(struct types *types, struct type *type, const struct type_source *source);
