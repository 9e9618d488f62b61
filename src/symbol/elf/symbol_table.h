/* The functions or variables in ELF symbol tables, by address. A zeroed table is empty. */
#pragma once

#include "symbol/elf/elf_file.h"
#include "util/ranges.h"

struct symbol {
    const char *name;
    bool is_weak;
};

struct symbol_list {
    struct symbol *items; /* A vector. */
    size_t count, capacity;
};

struct symbol_table {
    struct symbol_list symbols; /* Their names point into the files, which must stay open. */
    struct ranges ranges;
    VECTOR(struct symbol_start) by_name; /* Filled by the first search for a name. */
};

/* Reads the files that are open. `type` is STT_FUNC, STT_OBJECT or STT_TLS. */
void symbol_table_read(struct symbol_table *table, int type, const struct elf_file *const *files,
                       size_t count);

/* The interned name of the function whose bytes include the address, or NULL: never a neighbour. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);

/* Appends every symbol of that function, with its name interned. One may come twice. */
void symbol_table_find_all(const struct symbol_table *table, uint64_t address,
                           struct symbol_list *found);

/* Where the function of this name begins; 0 if there is none, or several. */
uint64_t symbol_table_address(struct symbol_table *table, const char *name);

void symbol_table_free(struct symbol_table *table);
