#include "symbol/elf/symbol_table.h"

#include "util/intern.h"

struct symbol_start {
    const char *name;
    uint64_t address;
};

typedef void symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);

static void read_section(int wanted, Elf *elf, Elf_Scn *section, size_t names,
                         symbol_visitor *visit, void *context)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type == STT_GNU_IFUNC ? STT_FUNC : type) != wanted || symbol.st_shndx == SHN_UNDEF ||
            !symbol.st_size)
            continue;
        const char *name = elf_strptr(elf, names, symbol.st_name);
        if (name && *name)
            visit(context, name, &symbol);
    }
}

/* Searching the bytes of the names is far quicker than going through the symbols. */
static bool may_have_name(Elf *elf, size_t names, const char *name)
{
    Elf_Scn *section = elf_getscn(elf, names);
    const Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr header;
    return !data || !data->d_buf || !gelf_getshdr(section, &header) ||
           header.sh_flags & SHF_COMPRESSED ||
           memmem(data->d_buf, data->d_size, name, strlen(name) + 1);
}

/* Passes over the sections that lack the `sought` name. All have the empty one. */
static void read_files(const struct symbol_table *table, const char *sought, symbol_visitor *visit,
                       void *context)
{
    for (size_t i = 0; i < COUNT_OF(table->files); i++) {
        Elf *elf = table->files[i];
        for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
            GElf_Shdr header;
            if (gelf_getshdr(section, &header) &&
                (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
                may_have_name(elf, header.sh_link, sought))
                read_section(table->type, elf, section, header.sh_link, visit, context);
        }
    }
}

static void add_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    struct symbol_table *table = context;
    ranges_add(&table->ranges, symbol->st_value, symbol->st_value + symbol->st_size,
               table->symbols.count);
    vector_push(&table->symbols, {name, GELF_ST_BIND(symbol->st_info) == STB_WEAK});
}

const struct range *symbol_table_range(struct symbol_table *table, uint64_t address)
{
    if (!table->is_read) {
        read_files(table, "", add_symbol, table);
        ranges_sort(&table->ranges);
        table->is_read = true;
    }
    return ranges_find(&table->ranges, address, NULL);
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

const char *symbol_table_find(struct symbol_table *table, uint64_t address)
{
    const struct range *first = symbol_table_range(table, address);
    if (!first)
        return NULL;
    const char *best = table->symbols.items[first->value].name;
    for (const struct range *alias = first;
         (alias = ranges_find(&table->ranges, address, alias)) && alias->start == first->start;)
        if (reads_better(table->symbols.items[alias->value].name, best))
            best = table->symbols.items[alias->value].name;
    return intern_bytes(best, plain_length(best));
}

void symbol_table_find_all(struct symbol_table *table, uint64_t address, struct symbol_list *found)
{
    const struct range *first = symbol_table_range(table, address);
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

static void add_start(void *context, const char *name, const GElf_Sym *symbol)
{
    vector_push(&((struct symbol_table *)context)->by_name, {name, symbol->st_value});
}

static void sort_by_name(struct symbol_table *table)
{
    read_files(table, "", add_start, table);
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

struct name_search {
    struct symbol_start wanted;
    bool has_several;
};

static void compare_name(void *context, const char *name, const GElf_Sym *symbol)
{
    struct name_search *search = context;
    if (strcmp(name, search->wanted.name) != 0)
        return;
    search->has_several |= search->wanted.address && search->wanted.address != symbol->st_value;
    search->wanted.address = symbol->st_value;
}

uint64_t symbol_table_address_once(const struct symbol_table *table, const char *name)
{
    struct name_search search = {{name, 0}, false};
    read_files(table, name, compare_name, &search);
    return search.has_several ? 0 : search.wanted.address;
}

void symbol_table_free(struct symbol_table *table)
{
    vector_free(&table->by_name);
    vector_free(&table->symbols);
    ranges_free(&table->ranges);
}
