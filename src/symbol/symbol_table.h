/* The functions in ELF symbol tables, by address. A zeroed table is empty. */
#pragma once

#include "symbol/elf_file.h"
#include "util/ranges.h"

struct symbol_table {
    VECTOR(const char *) names; /* They point into the files, which must stay open. */
    struct ranges ranges;
};

/* Reads the files that are open. */
void symbol_table_read(struct symbol_table *table, const struct elf_file *const *files,
                       size_t count);

/* The interned name of the function whose bytes include the address, or NULL: never a neighbour. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);

void symbol_table_free(struct symbol_table *table);
