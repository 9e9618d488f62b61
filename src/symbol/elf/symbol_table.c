#include "symbol/elf/symbol_table.h"

#include "util/intern.h"

struct symbol_start {
    const char *name;
    uint64_t address;
};

static void read_section(struct symbol_table *table, int wanted, Elf *elf, Elf_Scn *section,
                         size_t names)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type == STT_GNU_IFUNC ? STT_FUNC : type) != wanted || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(elf, names, symbol.st_name);
        if (!name || !*name)
            continue;
        ranges_add(&table->ranges, symbol.st_value, symbol.st_value + symbol.st_size,
                   table->symbols.count);
        vector_push(&table->symbols, {name, GELF_ST_BIND(symbol.st_info) == STB_WEAK});
    }
}

void symbol_table_read(struct symbol_table *table, int type, const struct elf_file *const *files,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Elf *elf = files[i]->elf;
        for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
            GElf_Shdr header;
            if (gelf_getshdr(section, &header) &&
                (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
                read_section(table, type, elf, section, header.sh_link);
        }
    }
    ranges_sort(&table->ranges);
}

/* Without a symbol version. */
static size_t plain_length(const char *name)
{
    return strcspn(name + 1, "@") + 1;
}

/* Of aliases, the one that programs call: "strdup" before "__strdup". */
static bool reads_better(const char *name, const char *other)
{
    return (COMPARE(strspn(name, "_"), strspn(other, "_"))
                ?: COMPARE(plain_length(name), plain_length(other))
                ?: strcmp(name, other)) < 0;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct range *first = ranges_find(&table->ranges, address, NULL);
    if (!first)
        return NULL;
    const char *best = table->symbols.items[first->value].name;
    for (const struct range *alias = first;
         (alias = ranges_find(&table->ranges, address, alias)) && alias->start == first->start;)
        if (reads_better(table->symbols.items[alias->value].name, best))
            best = table->symbols.items[alias->value].name;
    return intern_bytes(best, plain_length(best));
}

void symbol_table_find_all(const struct symbol_table *table, uint64_t address,
                           struct symbol_list *found)
{
    const struct range *first = ranges_find(&table->ranges, address, NULL);
    for (const struct range *range = first; range && range->start == first->start;
         range = ranges_find(&table->ranges, address, range)) {
        struct symbol symbol = table->symbols.items[range->value];
        symbol.name = intern_bytes(symbol.name, plain_length(symbol.name));
        if (range->end == first->end)
            vector_push(found, symbol);
    }
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct symbol_start *)left)->name,
                  ((const struct symbol_start *)right)->name);
}

static void sort_by_name(struct symbol_table *table)
{
    for (size_t i = 0; i < table->ranges.list.count; i++) {
        const struct range *range = &table->ranges.list.items[i];
        vector_push(&table->by_name, {table->symbols.items[range->value].name, range->start});
    }
    vector_sort(&table->by_name, by_name);
    size_t kept = 0;
    struct symbol_start *starts = table->by_name.items;
    for (size_t i = 0; i < table->by_name.count; i++) {
        if (!kept || by_name(&starts[kept - 1], &starts[i]) != 0)
            starts[kept++] = starts[i];
        else if (starts[kept - 1].address != starts[i].address)
            starts[kept - 1].address = 0;
    }
    table->by_name.count = kept;
}

uint64_t symbol_table_address(struct symbol_table *table, const char *name)
{
    if (!table->by_name.count)
        sort_by_name(table);
    const struct symbol_start wanted = {name, 0},
                              *found = table->by_name.count
                                           ? bsearch(&wanted, table->by_name.items,
                                                     table->by_name.count, sizeof(wanted), by_name)
                                           : NULL;
    return found ? found->address : 0;
}

void symbol_table_free(struct symbol_table *table)
{
    vector_free(&table->by_name);
    vector_free(&table->symbols);
    ranges_free(&table->ranges);
}
