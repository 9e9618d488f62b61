#include "planner/object.h"

#include "symbol/find/search.h"
#include "util/intern.h"
#include "util/text.h"

struct object_section {
    uint64_t start, end;
    const uint8_t *bytes;
};

static const struct object_section *section_at(const struct object *object, uint64_t address)
{
    for (size_t i = 0; i < object->sections.count; i++)
        if (address >= object->sections.items[i].start && address < object->sections.items[i].end)
            return &object->sections.items[i];
    return NULL;
}

static void add_function(struct object *object, uint64_t start, const char *name)
{
    const struct object_section *section = section_at(object, start);
    if (section)
        vector_push(&object->functions, {start, section->end, name, 0});
}

static void read_symbols(struct object *object, Elf *elf)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        object->has_all_symbols |= header.sh_type == SHT_SYMTAB;
        Elf_Data *data = elf_getdata(section, NULL);
        bool is_from_lto = false;
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
            const int type = GELF_ST_TYPE(symbol.st_info);
            if (type == STT_FILE)
                is_from_lto = strcmp(name, "ld-temp.o") == 0;
            if ((type != STT_FUNC && type != STT_OBJECT) || symbol.st_shndx == SHN_UNDEF)
                continue;
            vector_push(&object->symbols,
                        {name, symbol.st_value, type == STT_FUNC,
                         is_from_lto && GELF_ST_BIND(symbol.st_info) == STB_LOCAL});
            if (type == STT_FUNC)
                add_function(object, symbol.st_value, name);
        }
    }
}

/* The unwinder's search table lists the functions of a stripped file too. */
static void read_unwind_table(struct object *object)
{
    static const uint8_t USUAL_ENCODINGS[] = {1, 0x1b, 0x03, 0x3b};
    enum { HEAD_SIZE = 12, ROW_SIZE = 8 };
    GElf_Shdr header;
    const struct cursor table = elf_file_bytes(&object->file, ".eh_frame_hdr");
    if (cursor_size(table) < HEAD_SIZE ||
        memcmp(table.at, USUAL_ENCODINGS, sizeof USUAL_ENCODINGS) != 0 ||
        !gelf_getshdr(elf_file_section(&object->file, ".eh_frame_hdr"), &header))
        return;
    for (size_t at = HEAD_SIZE; at + ROW_SIZE <= cursor_size(table); at += ROW_SIZE) {
        int32_t distance;
        memcpy(&distance, table.at + at, sizeof distance);
        add_function(object, header.sh_addr + (uint64_t)(int64_t)distance, "");
    }
}

static void read_sections(struct object *object)
{
    Elf *elf = object->file.elf;
    size_t names = 0;
    GElf_Shdr header;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
            !(header.sh_flags & SHF_EXECINSTR) ||
            text_starts_with(elf_strptr(elf, names, header.sh_name) ?: "", ".plt"))
            continue;
        const Elf_Data *data = elf_rawdata(section, NULL);
        if (data && data->d_buf)
            vector_push(&object->sections,
                        {header.sh_addr, header.sh_addr + data->d_size, data->d_buf});
    }
}

static int by_name(const void *left, const void *right)
{
    const struct object_symbol *a = left, *b = right;
    return strcmp(a->name, b->name) ?: COMPARE(a->address, b->address);
}

static int named_first_by_address(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(!*a->name, !*b->name);
}

static void merge_functions(struct object *object)
{
    struct function *items = object->functions.items;
    size_t count = 0;
    vector_sort(&object->functions, named_first_by_address);
    for (size_t i = 0; i < object->functions.count; i++) {
        if (count && items[count - 1].start == items[i].start)
            continue;
        if (count && items[count - 1].end > items[i].start)
            items[count - 1].end = items[i].start;
        items[count++] = items[i];
    }
    object->functions.count = count;
}

bool object_open(struct object *object, const char *path)
{
    *object = (struct object){0};
    if (!elf_file_open(path, &object->file))
        return false;
    read_sections(object);
    read_symbols(object, object->file.elf);
    struct search search = {0};
    if (!object->has_all_symbols &&
        search_debug_file(&search, &(struct module){.path = intern(path)}, &object->file,
                          &object->debug))
        read_symbols(object, object->debug.elf);
    search_free(&search);
    read_unwind_table(object);
    vector_sort(&object->symbols, by_name);
    merge_functions(object);
    return true;
}

const struct object_symbol *object_symbol(const struct object *object, const char *prefix,
                                          const char *name)
{
    const char *whole = intern_format("%s%s", prefix, name);
    const struct object_symbol *first = object->symbols.items, *end = first + object->symbols.count;
    for (const struct object_symbol *high = end; first < high;) {
        const struct object_symbol *middle = first + (high - first) / 2;
        if (strcmp(middle->name, whole) < 0)
            first = middle + 1;
        else
            high = middle;
    }
    const struct object_symbol *found = NULL;
    for (; first < end && strcmp(first->name, whole) == 0; found = first++)
        if (found && found->address != first->address)
            return NULL;
    return found;
}

static int compare_with_function(const void *address, const void *item)
{
    const struct function *function = item;
    const uint64_t value = *(const uint64_t *)address;
    return value < function->start ? -1 : value >= function->end;
}

struct function *object_function_at(const struct object *object, uint64_t address)
{
    return object->functions.count
               ? bsearch(&address, object->functions.items, object->functions.count,
                         sizeof(struct function), compare_with_function)
               : NULL;
}

const uint8_t *object_code(const struct object *object, const struct function *function)
{
    const struct object_section *section = section_at(object, function->start);
    return section->bytes + (function->start - section->start);
}

bool object_next_branch(const struct object *object, const struct function *function,
                        struct branch *branch)
{
    enum { CALL = 0xe8, JUMP = 0xe9, ESCAPE = 0x0f, JUMP_IF = 0x80, SIZE = 5 };
    const uint8_t *code = object_code(object, function);
    for (size_t at = branch->offset; at + SIZE <= function->end - function->start; at++) {
        if (code[at] != CALL && code[at] != JUMP &&
            ((code[at] & 0xf0) != JUMP_IF || !at || code[at - 1] != ESCAPE))
            continue;
        int32_t distance;
        memcpy(&distance, code + at + 1, sizeof distance);
        *branch = (struct branch){at + 1, function->start + at + SIZE + (uint64_t)(int64_t)distance,
                                  code[at] == CALL};
        return true;
    }
    return false;
}

struct function *object_callee(const struct object *object, const struct branch *branch)
{
    struct function *function = object_function_at(object, branch->target);
    return function && function->start == branch->target ? function : NULL;
}
