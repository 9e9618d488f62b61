/* The compressed parts of an ELF file. */
#pragma once

#include "symbol/elf/elf_file.h"

/* Unpacks the compressed sections, since libelf takes three times as long over zlib's and knows
 * zstd only from 0.189 on. False if one is damaged. Call it before anything points into the file.
 */
bool compressed_unpack_sections(struct elf_file *file);

/* Opens the MiniDebugInfo of `file`: an ELF file of symbols, packed with xz into .gnu_debugdata. */
bool compressed_open_symbols(const struct elf_file *file, struct elf_file *symbols);
