#include "shim/loader/elf_object.h"

#include "shim/base/os.h"

#include <string.h>
#include <sys/auxv.h>

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, DATA_SLOT = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, DATA_SLOT = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#endif

enum { HIDDEN_VERSION = 0x8000 };

const struct link_map *elf_object_list(void)
{
    return _r_debug.r_map;
}

bool elf_object_is_shim(const Elf64_Dyn *dynamic)
{
    return dynamic == _DYNAMIC;
}

static uintptr_t dynamic_value(const struct elf_object *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader adds the bias in place, except where the section is read-only, as in the vDSO. */
static void *dynamic_pointer(const struct elf_object *object, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return (void *)(value && value < object->bias ? value + object->bias : value);
}

void elf_object_open(struct elf_object *object, uintptr_t bias, const char *name,
                     const Elf64_Dyn *dynamic)
{
    *object = (struct elf_object){.bias = bias, .name = name, .dynamic = dynamic};
    object->symbols = dynamic_pointer(object, DT_SYMTAB);
    object->strings = dynamic_pointer(object, DT_STRTAB);
    object->gnu_hash = dynamic_pointer(object, DT_GNU_HASH);
    object->old_hash = object->gnu_hash ? NULL : dynamic_pointer(object, DT_HASH);
    object->versions = dynamic_pointer(object, DT_VERSYM);
}

void elf_object_open_link(struct elf_object *object, const struct link_map *link)
{
    elf_object_open(object, link->l_addr, link->l_name, link->l_ld);
}

static bool try_segments(struct elf_object *object, uintptr_t table, unsigned count)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)table;
    if (!count || !os_is_readable(table) || !os_is_readable((uintptr_t)&segments[count] - 8))
        return false;
    for (unsigned i = 0; i < count; i++) {
        if (segments[i].p_type == PT_DYNAMIC &&
            segments[i].p_vaddr + object->bias == (uintptr_t)object->dynamic) {
            object->segments = segments;
            object->segment_count = count;
            return true;
        }
    }
    return false;
}

static bool try_header(struct elf_object *object, uintptr_t address)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;
    return address && os_is_readable(address) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           try_segments(object, address + header->e_phoff, header->e_phnum);
}

bool elf_object_find_segments(struct elf_object *object, uintptr_t header)
{
    if (!object->name[0] && try_segments(object, getauxval(AT_PHDR), (unsigned)getauxval(AT_PHNUM)))
        return true;
    return try_header(object, header) || try_header(object, object->bias);
}

void elf_object_span(const struct elf_object *object, unsigned flags, uintptr_t *start,
                     uintptr_t *end)
{
    const uintptr_t page_mask = os_page_size() - 1;
    *start = *end = 0;
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & flags) != flags)
            continue;
        if (!*end)
            *start = (object->bias + segment->p_vaddr) & ~page_mask;
        *end = (object->bias + segment->p_vaddr + segment->p_memsz + page_mask) & ~page_mask;
    }
}

static bool defines(const struct elf_object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && symbol->st_value &&
           !(object->versions && object->versions[index] & HIDDEN_VERSION) &&
           strcmp(object->strings + symbol->st_name, name) == 0;
}

static Elf64_Sym *search_gnu_hash(const struct elf_object *object, const char *name)
{
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t *table = object->gnu_hash;
    const uint32_t bucket_count = table[0], first_hashed = table[1], bloom_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words, *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t chain = chains[index - first_hashed];
        if ((chain | 1) == (hash | 1) && defines(object, index, name))
            return &object->symbols[index];
        if (chain & 1)
            break;
    }
    return NULL;
}

static Elf64_Sym *search_old_hash(const struct elf_object *object, const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t bucket_count = object->old_hash[0];
    const uint32_t *buckets = object->old_hash + 2, *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
         index = chains[index])
        if (defines(object, index, name))
            return &object->symbols[index];
    return NULL;
}

Elf64_Sym *elf_object_symbol(const struct elf_object *object, const char *name)
{
    if (!object->symbols || !object->strings)
        return NULL;
    if (object->gnu_hash)
        return search_gnu_hash(object, name);
    return object->old_hash ? search_old_hash(object, name) : NULL;
}

void *elf_object_function(const struct elf_object *object, const char *name)
{
    const Elf64_Sym *symbol = elf_object_symbol(object, name);
    if (!symbol)
        return NULL;
    void *address = (void *)(object->bias + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

void elf_object_imports(const struct elf_object *object,
                        void (*visit)(const struct elf_object *, const char *name, void **slot,
                                      void *context),
                        void *context)
{
    /* The first DT_RELACOUNT relocations name no symbol, and are most of them. */
    const struct {
        const Elf64_Rela *table;
        size_t first, size;
    } parts[] = {
        {dynamic_pointer(object, DT_RELA), dynamic_value(object, DT_RELACOUNT),
         dynamic_value(object, DT_RELASZ)},
        {dynamic_pointer(object, DT_JMPREL), 0, dynamic_value(object, DT_PLTRELSZ)},
    };
    for (size_t part = 0; part < 2 && object->symbols; part++) {
        size_t count = parts[part].table ? parts[part].size / sizeof(Elf64_Rela) : 0;
        for (size_t i = parts[part].first; i < count; i++) {
            const Elf64_Rela *relocation = &parts[part].table[i];
            const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
            uint64_t type = ELF64_R_TYPE(relocation->r_info);
            if (type == CALL_SLOT || type == DATA_SLOT || type == POINTER)
                visit(object, object->strings + symbol->st_name,
                      (void **)(object->bias + relocation->r_offset), context);
        }
    }
}
