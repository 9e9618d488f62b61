/* The file into which dwz moved the DWARF that several binaries share. They name it in
 * .gnu_debugaltlink or, in DWARF 5's own form, in .debug_sup. */
#pragma once

#include "symbol/elf/elf_file.h"

/* Strings are interned. */
struct supplement {
    const char *path; /* NULL if the file needs none. May be relative to that file. */
    const char *id;   /* In hex. */
};

struct supplement supplement_needed_by(const struct elf_file *file);

/* What others know a supplementary file by; NULL if it has no ID. */
const char *supplement_id_of(const struct elf_file *file);
