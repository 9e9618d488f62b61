#include "shim/loader/elf_object.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/loader/archive.h"

#include <string.h>
#include <sys/auxv.h>

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, DATA_SLOT = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, DATA_SLOT = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#endif

enum { HIDDEN_VERSION = 0x8000, LINK_MAP_WORDS = 128 /* fewer than any glibc's has */ };

#define LARGEST_OBJECT (1UL << 32)

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

extern void *__libc_stack_end __attribute__((weak));

static struct link_map unlisted;

/* Three neighbours in the private part of glibc's link_map. */
struct link_segments {
    uintptr_t table, entry;
    Elf64_Half count;
};

/* musl has the second in place of the first. */
extern struct r_debug _r_debug __attribute__((weak)),
    *_dl_debug_addr __attribute__((weak, visibility("default")));

#pragma weak _DYNAMIC /* A static program may have none. */

const struct link_map *elf_object_list(void)
{
    if (archive_is_used())
        return NULL;
    return &_r_debug ? _r_debug.r_map : &_dl_debug_addr ? _dl_debug_addr->r_map : NULL;
}

bool elf_object_is_shim(const Elf64_Dyn *dynamic)
{
    return !archive_is_used() && dynamic == _DYNAMIC;
}

const struct link_map *elf_object_own_link(void)
{
    const struct link_map *link = unlisted.l_ld ? &unlisted : elf_object_list();
    while (link && !elf_object_is_shim(link->l_ld))
        link = link->l_next;
    return link;
}

void elf_object_stand_alone(void)
{
    unlisted.l_addr = (uintptr_t)&__ehdr_start;
    unlisted.l_name = "[heapsamp]";
    unlisted.l_ld = _DYNAMIC;
}

const struct link_map *elf_object_unlisted_at(uintptr_t address)
{
    return unlisted.l_ld && address >= unlisted.l_addr && address < (uintptr_t)_end ? &unlisted
                                                                                    : NULL;
}

static uintptr_t dynamic_value(const struct elf_object *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static bool is_near(uintptr_t address, const void *other)
{
    return address - (uintptr_t)other + LARGEST_OBJECT < 2 * LARGEST_OBJECT;
}

/* The loader adds the bias to these addresses in place, except where the section is read-only, as
 * in the vDSO. So take whichever value, with or without the bias, lies near the section. If both
 * do, the bias is small, and a value below it cannot have had it added. */
static void *dynamic_pointer(const struct elf_object *object, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(object, tag), moved = value + object->bias;
    bool lacks_bias = !is_near(value, object->dynamic) ||
                      (is_near(moved, object->dynamic) && (intptr_t)value < (intptr_t)object->bias);
    return (void *)(value && lacks_bias ? moved : value);
}

/* musl names the program and not the vDSO, and glibc the other way round. */
static const char *name_as_in_glibc(const char *name, const Elf64_Dyn *dynamic, uintptr_t bias)
{
    if (&_r_debug)
        return name;
    if (bias && bias == getauxval(AT_SYSINFO_EHDR))
        return "linux-vdso.so.1";
    return !elf_object_list() || elf_object_list()->l_ld == dynamic ? "" : name;
}

void elf_object_open(struct elf_object *object, uintptr_t bias, const char *name,
                     const Elf64_Dyn *dynamic)
{
    name = name_as_in_glibc(name, dynamic, bias);
    *object = (struct elf_object){.bias = bias, .name = name, .dynamic = dynamic};
    object->symbols = dynamic_pointer(object, DT_SYMTAB);
    object->strings = dynamic_pointer(object, DT_STRTAB);
    object->gnu_hash = dynamic_pointer(object, DT_GNU_HASH);
    object->old_hash = object->gnu_hash ? NULL : dynamic_pointer(object, DT_HASH);
    object->versions = dynamic_pointer(object, DT_VERSYM);
}

void elf_object_open_link(struct elf_object *object, const struct link_map *link)
{
    static const struct link_map NONE = {.l_name = ""};
    link = link ?: &NONE;
    elf_object_open(object, link->l_addr, link->l_name, link->l_ld);
    object->link = link;
}

bool elf_object_next(struct elf_object *object)
{
    const struct link_map *link = object->link ? object->link->l_next : elf_object_list();
    if (link)
        elf_object_open_link(object, link);
    return link;
}

uintptr_t elf_object_loader_bias(void)
{
    return &_r_debug ? _r_debug.r_ldbase : 0;
}

uintptr_t elf_object_first_stack(void)
{
    /* The kernel leaves these bytes a little higher. */
    return &__libc_stack_end ? (uintptr_t)__libc_stack_end : getauxval(AT_RANDOM);
}

bool elf_object_open_loader(struct elf_object *object)
{
    return elf_object_open_image(object, elf_object_loader_bias());
}

bool elf_object_open_image(struct elf_object *object, uintptr_t start)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    for (unsigned i = 0; header && i < header->e_phnum; i++) {
        const Elf64_Phdr *segment = (const Elf64_Phdr *)((uintptr_t)header + header->e_phoff) + i;
        if (segment->p_type == PT_DYNAMIC) {
            elf_object_open(object, (uintptr_t)header, "",
                            (const Elf64_Dyn *)((uintptr_t)header + segment->p_vaddr));
            return true;
        }
    }
    return false;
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

/* Where a link_map has its link_segments, in words, as the program's shows; or 0. */
static size_t find_place_of_segments(void)
{
    const struct link_map *program = &_r_debug ? elf_object_list() : NULL;
    for (size_t place = 1; program && place < LINK_MAP_WORDS; place++) {
        const struct link_segments *found = (const void *)((const uintptr_t *)program + place);
        if (found->table == getauxval(AT_PHDR) && found->count == getauxval(AT_PHNUM))
            return place;
    }
    return 0;
}

/* The ELF header does not tell where the table is in memory once patchelf has moved it. */
bool elf_object_find_segments(struct elf_object *object)
{
    static size_t place = SIZE_MAX;
    if (place == SIZE_MAX)
        place = find_place_of_segments();
    if (elf_object_is_shim(object->dynamic)) {
        object->segments = (const Elf64_Phdr *)((uintptr_t)&__ehdr_start + __ehdr_start.e_phoff);
        object->segment_count = __ehdr_start.e_phnum;
    } else if (place && object->link) {
        const struct link_segments *found = (const void *)((const uintptr_t *)object->link + place);
        object->segments = (const Elf64_Phdr *)found->table;
        object->segment_count = found->count;
    }
    if (object->segments)
        return true;
    if (!object->name[0])
        return try_segments(object, getauxval(AT_PHDR), (unsigned)getauxval(AT_PHNUM));
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->bias;
    return os_is_readable(object->bias) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           try_segments(object, object->bias + header->e_phoff, header->e_phnum);
}

int elf_object_iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    if (!thread_self.holds_load_lock)
        return dl_iterate_phdr(visit, context);
    int result = 0;
    for (struct elf_object object = {0}; !result && elf_object_next(&object);) {
        if (!elf_object_find_segments(&object))
            continue;
        struct dl_phdr_info info = {.dlpi_addr = object.bias,
                                    .dlpi_name = object.name,
                                    .dlpi_phdr = object.segments,
                                    .dlpi_phnum = (Elf64_Half)object.segment_count};
        result = visit(&info, sizeof info, context);
    }
    return result;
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

/* Notes a definition of `name` in `found`, and returns true if it is the default version. */
static bool consider(const struct elf_object *object, uint32_t index, const char *name,
                     Elf64_Sym **found)
{
    Elf64_Sym *symbol = &object->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
        strcmp(object->strings + symbol->st_name, name) != 0)
        return false;
    *found = symbol;
    return !(object->versions && object->versions[index] & HIDDEN_VERSION);
}

static Elf64_Sym *search_gnu_hash(const struct elf_object *object, const char *name)
{
    Elf64_Sym *found = NULL;
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t *table = object->gnu_hash;
    const uint32_t bucket_count = table[0], first_hashed = table[1], bloom_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words, *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t chain = chains[index - first_hashed];
        if (((chain | 1) == (hash | 1) && consider(object, index, name, &found)) || chain & 1)
            break;
    }
    return found;
}

static Elf64_Sym *search_old_hash(const struct elf_object *object, const char *name)
{
    Elf64_Sym *found = NULL;
    uint32_t hash = 0;
    for (const char *c = name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t bucket_count = object->old_hash[0];
    const uint32_t *buckets = object->old_hash + 2, *chains = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
         index = chains[index])
        if (consider(object, index, name, &found))
            break;
    return found;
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

bool elf_object_needs(const struct elf_object *object, const char *library)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strncmp(object->strings + entry->d_un.d_val, library, strlen(library)) == 0)
            return true;
    return false;
}

void *elf_object_last_destructor(const struct elf_object *object)
{
    void *const *destructors = dynamic_pointer(object, DT_FINI_ARRAY);
    return destructors && dynamic_value(object, DT_FINI_ARRAYSZ) ? destructors[0] : NULL;
}

/* The GNU hash table tells only where its last chain begins. */
size_t elf_object_symbol_count(const struct elf_object *object)
{
    const uint32_t *table = object->gnu_hash;
    if (!table)
        return object->old_hash ? object->old_hash[1] : 0;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chains = buckets + table[0];
    size_t last = 0;
    for (const uint32_t *bucket = buckets; bucket < chains; bucket++)
        last = *bucket > last ? *bucket : last;
    while (last && !(chains[last - table[1]] & 1))
        last++;
    return last + 1;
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
