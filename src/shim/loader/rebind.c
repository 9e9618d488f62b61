#include "shim/loader/rebind.h"

#include "shim/base/os.h"

#include <string.h>
#include <sys/mman.h>

uint32_t rebind_failures;

/* The protection that the loader left on the page of `address`, or -1. */
static int protection_of(const struct elf_object *object, uintptr_t address)
{
    const uintptr_t page_mask = os_page_size() - 1;
    int protection = -1;
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        uintptr_t start = object->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= (start & ~page_mask) &&
            address < (end & ~page_mask))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

/* Adds `extra` to the usual protection of the pages from `first` to `last`. An executable page
 * stays so throughout: we may be running on it. */
static bool protect(const struct elf_object *object, const void *first, const void *last, int extra)
{
    int protection = protection_of(object, (uintptr_t)first);
    if (protection < 0 || protection & PROT_WRITE)
        return protection >= 0;
    uintptr_t start = (uintptr_t)first & ~(os_page_size() - 1);
    return OS_CALL(SYS_mprotect, start, (uintptr_t)last + 1 - start, protection | extra) == 0;
}

bool rebind_unprotect(struct elf_object *object, const void *first, const void *last)
{
    bool is_writable = elf_object_find_segments(object) && protect(object, first, last, PROT_WRITE);
    rebind_failures += !is_writable;
    return is_writable;
}

void rebind_protect(const struct elf_object *object, const void *first, const void *last)
{
    protect(object, first, last, 0);
}

bool rebind_is_protected(const struct elf_object *object, const void *address)
{
    return !(protection_of(object, (uintptr_t)address) & PROT_WRITE);
}

struct import_search {
    struct elf_object *object;
    const struct rebinding *table;
    size_t count;
    bool has_start[256]; /* A large C++ program has some 100,000 imports to pass over. */
};

static uint8_t start_of(const char *name)
{
    return (uint8_t)(name[0] ? name[0] * 31 + name[1] : 0);
}

static const struct rebinding *find_rebinding(const struct import_search *search, const char *name)
{
    for (size_t i = 0; search->has_start[start_of(name)] && i < search->count; i++)
        if (search->table[i].target && strcmp(search->table[i].name, name) == 0)
            return &search->table[i];
    return NULL;
}

static void rebind_import(const struct elf_object *object, const char *name, void **slot,
                          void *context)
{
    const struct import_search *search = context;
    const struct rebinding *entry = find_rebinding(search, name);
    (void)object;
    if (entry && *slot != entry->target && rebind_unprotect(search->object, slot, slot)) {
        *slot = entry->target;
        protect(search->object, slot, slot, 0);
    }
}

/* A library's symbols that it does not define come before those of its GNU hash table, and are far
 * fewer than its relocations. A program's may be in the table. */
static bool may_import(const struct import_search *search)
{
    const struct elf_object *object = search->object;
    if (!object->gnu_hash || !object->symbols || !object->name[0])
        return true;
    for (size_t i = 0; i < search->count; i++)
        if (elf_object_symbol(object, search->table[i].name))
            return true;
    for (uint32_t i = 1; i < object->gnu_hash[1]; i++)
        if (find_rebinding(search, object->strings + object->symbols[i].st_name))
            return true;
    return false;
}

void rebind_imports(struct elf_object *object, const struct rebinding *table, size_t count)
{
    struct import_search search = {object, table, .count = count};
    for (size_t i = 0; i < count; i++)
        search.has_start[start_of(table[i].name)] = true;
    if (count && may_import(&search))
        elf_object_imports(object, rebind_import, &search);
}

static void rebind_string_call(const struct elf_object *own, const char *name, void **slot,
                               void *libc)
{
    if ((strncmp(name, "mem", 3) != 0 && strncmp(name, "str", 3) != 0) ||
        elf_object_symbol(own, name))
        return;
    void *target = elf_object_function(libc, name);
    struct elf_object object = *own;
    if (target && *slot != target && rebind_unprotect(&object, slot, slot)) {
        *slot = target;
        rebind_protect(&object, slot, slot);
    }
}

void rebind_own_string_calls(const struct elf_object *libc)
{
#ifdef __SANITIZE_THREAD__ /* It then sees the locks too. */
    return;
#endif
    const struct link_map *link = elf_object_own_link();
    struct elf_object own;
    if (!link)
        return;
    elf_object_open_link(&own, link);
    elf_object_imports(&own, rebind_string_call, (void *)libc);
}

bool rebind_is_first_to_define(const struct elf_object *owner, const char *name)
{
    for (const struct link_map *link = elf_object_list(); link; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        if (elf_object_symbol(&object, name))
            return link->l_ld == owner->dynamic;
    }
    return false;
}

static Elf64_Sym *symbol_for(const struct elf_object *owner, const struct rebinding *entry)
{
    Elf64_Sym *symbol = entry->target ? elf_object_symbol(owner, entry->name) : NULL;
    return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol : NULL;
}

void rebind_symbols(struct elf_object *owner, const struct rebinding *table, size_t count)
{
    Elf64_Sym *first = NULL, *last = NULL;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = symbol_for(owner, &table[i]);
        first = symbol && (!first || symbol < first) ? symbol : first;
        last = symbol && (!last || symbol > last) ? symbol : last;
    }
    if (!first || !rebind_unprotect(owner, first, &last->st_value))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = symbol_for(owner, &table[i]);
        if (symbol)
            symbol->st_value = (uintptr_t)table[i].target - owner->bias;
    }
    protect(owner, first, &last->st_value, 0);
}

void rebind_definitions(struct elf_object *owner, struct rebinding *table, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (symbol_for(owner, &table[i]) && rebind_is_first_to_define(owner, table[i].name))
            any = true;
        else
            table[i].target = NULL;
    }
    rebind_symbols(owner, table, count);
    for (const struct link_map *link = elf_object_list(); any && link; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        rebind_imports(&object, table, count);
    }
}

struct need_search {
    bool (*matches)(const char *name);
    bool needed;
};

static void note_need(const struct elf_object *object, const char *name, void **slot, void *context)
{
    struct need_search *search = context;
    (void)object, (void)slot;
    search->needed |= search->matches(name);
}

void rebind_withdraw(bool (*matches)(const char *name), const char *const *names, size_t count)
{
    struct need_search search = {matches, false};
    struct elf_object object, shim = {0};
    for (const struct link_map *link = elf_object_list(); link; link = link->l_next) {
        elf_object_open_link(&object, link);
        elf_object_imports(&object, note_need, &search);
        if (elf_object_is_shim(link->l_ld))
            shim = object;
    }
    if (search.needed || !shim.symbols || !elf_object_find_segments(&shim))
        return;

    /* The linker puts the names right after the symbols. */
    const char *last = shim.strings - 1;
    if (last < (const char *)shim.symbols || !protect(&shim, shim.symbols, last, PROT_WRITE))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = elf_object_symbol(&shim, names[i]);
        if (symbol)
            symbol->st_value = 0; /* the loader passes over a symbol with no value */
    }
    protect(&shim, shim.symbols, last, 0);
}
