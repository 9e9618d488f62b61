/* Reads what a function returns from its machine code, without running it. That works for x86-64
 * functions that only return a constant, however they were optimized and linked. */
#pragma once

#include "symbol/elf/elf_file.h"

/* False unless the function at this ELF address returns a constant. A pointer is an ELF address. */
bool constant_result_of(const struct elf_file *file, uint64_t function, uint64_t *result);

/* The interned string at an ELF address; NULL if the file holds none there. */
const char *constant_result_string(const struct elf_file *file, uint64_t address);
