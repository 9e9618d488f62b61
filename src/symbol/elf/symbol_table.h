/* The functions or variables in ELF symbol tables, by address. A zeroed table is empty. */
#pragma once

#include "symbol/elf/elf_file.h"
#include "util/ranges.h"

struct symbol {
    const char *name;
    bool is_weak;
};

NAMED_VECTOR(symbol_list, struct symbol);

/* Set the first two members, and zero the rest. The files are read at the first question. */
struct symbol_table {
    int type;      /* STT_FUNC, STT_OBJECT or STT_TLS */
    Elf *files[4]; /* They must stay open. Any may be NULL. */

    bool is_read;
    struct symbol_list symbols;
    struct ranges ranges;
    VECTOR(struct symbol_start) by_name; /* Filled by the first search for a name. */
};

/* The bytes of the symbol that includes the address, or NULL. */
const struct range *symbol_table_range(struct symbol_table *table, uint64_t address);

/* The interned name of the function whose bytes include the address, or NULL: never a neighbour. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address);

/* Appends every symbol of that function, with its name interned. One may come twice. */
void symbol_table_find_all(struct symbol_table *table, uint64_t address, struct symbol_list *found);

/* Where the function of this name begins; 0 if there is none, or several. */
uint64_t symbol_table_address(struct symbol_table *table, const char *name);

/* The same without an index, which would cost more than a few searches do. */
uint64_t symbol_table_address_once(const struct symbol_table *table, const char *name);

void symbol_table_free(struct symbol_table *table);
