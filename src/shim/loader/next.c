#include "shim/loader/next.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/loader/archive.h"
#include "shim/loader/rebind.h"

#include <string.h>
#include <sys/auxv.h>

struct next next;

/* Where the search for real functions begins. An attached shim is in nobody's way. */
static const struct link_map *first_behind(void)
{
    const struct link_map *own = elf_object_own_link();
    return run.record.is_attached ? elf_object_list() : own ? own->l_next : NULL;
}

static void *search(const struct link_map *link, const struct link_map *end, const char *name,
                    struct elf_object *owner)
{
    for (; link != end; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        void *function = elf_object_is_shim(link->l_ld) ? NULL : elf_object_function(&object, name);
        if (function && owner)
            *owner = object;
        if (function)
            return function;
    }
    return NULL;
}

void *next_find(const char *name, struct elf_object *owner)
{
    for (const struct archive_function *row = archive_functions; row && row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row->address;
    return search(first_behind(), NULL, name, owner);
}

struct late_search {
    const char *name;
    void *function;
};

/* While this runs, no object can leave the list. */
static int search_while_locked(struct dl_phdr_info *info, size_t size, void *context)
{
    struct late_search *late = context;
    (void)info, (void)size;
    late->function = next_find(late->name, NULL);
    return true;
}

void *next_find_now(const char *name)
{
    struct late_search late = {name, NULL};
    dl_iterate_phdr(search_while_locked, &late);
    return late.function;
}

/* From the archive's list if there is no object. */
static void fill_from(const struct elf_object *object)
{
#define NEXT_FILL(result, name, parameters)                                                        \
    if (!next.name)                                                                                \
        next.name = (__typeof__(next.name))(object ? elf_object_function(object, #name)            \
                                                   : next_find(#name, NULL));
    NEXT_FUNCTIONS(NEXT_FILL)
}

static void find_fast_clock(void)
{
    struct elf_object vdso;
    if (!elf_object_open_image(&vdso, getauxval(AT_SYSINFO_EHDR)))
        return;
    void *clock = elf_object_function(&vdso, "__vdso_clock_gettime");
    os_use_fast_clock(clock ? clock : elf_object_function(&vdso, "__kernel_clock_gettime"));
}

static void *find_anywhere(const char *name, struct elf_object *owner)
{
    void *function = next_find(name, owner);
    return function ? function : search(elf_object_list(), first_behind(), name, owner);
}

void *next_find_anywhere(const char *name)
{
    return find_anywhere(name, NULL);
}

void next_resolve_syscall(void)
{
    __atomic_store_n(&next.syscall, find_anywhere("syscall", NULL), __ATOMIC_RELAXED);
}

static int add_tls_size(struct dl_phdr_info *object, size_t size, void *total)
{
    (void)size;
    for (const Elf64_Phdr *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_TLS)
            *(size_t *)total += segment->p_memsz + segment->p_align;
    return 0;
}

static void describe_loader(void)
{
    struct elf_object loader;
    void (*get_tls_size)(size_t * size, size_t * alignment) =
        search(elf_object_list(), NULL, "_dl_get_tls_static_info", &loader);
    if (!get_tls_size) {
        next.static_tls_size = NEXT_USUAL_DESCRIPTOR_SIZE;
        dl_iterate_phdr(add_tls_size, &next.static_tls_size);
        return;
    }
    size_t alignment;
    get_tls_size(&next.static_tls_size, &alignment);
    if (next.ignore_leak && elf_object_find_segments(&loader))
        elf_object_span(&loader, 0, &next.loader_start, &next.loader_end);
}

void next_find_operators(const struct elf_object *object, void *found[OPERATOR_NEW_COUNT])
{
    static const char *const NAMES[OPERATOR_NEW_COUNT] = {NEW_OPERATORS(OPERATOR_NAME)};
    bool is_allocator = object != &next.allocator && object->dynamic == next.allocator.dynamic;
    for (int i = 0; i < OPERATOR_NEW_COUNT; i++)
        found[i] = is_allocator ? next.operators_new[i] : elf_object_function(object, NAMES[i]);
}

void next_resolve(void)
{
    find_anywhere("malloc", &next.allocator);
    find_anywhere("gnu_get_libc_version", &next.libc);
    if (!next.libc.dynamic)
        find_anywhere("_dl_debug_addr", &next.musl);
    rebind_own_string_calls(&next.libc);
    search(elf_object_list(), first_behind(), "malloc", &next.preemptor);
    for (const struct link_map *link = first_behind(); link; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        if (!elf_object_is_shim(link->l_ld))
            fill_from(&object);
    }
    fill_from(&next.allocator);
    fill_from(&next.libc);
    if (archive_is_used())
        fill_from(NULL);

    if (next.allocator.dynamic != (next.libc.dynamic ?: next.musl.dynamic) &&
        elf_object_find_segments(&next.allocator))
        elf_object_span(&next.allocator, 0, &next.allocator_start, &next.allocator_end);
    next.ignore_leak = elf_object_function(&next.allocator, "__lsan_ignore_object");
    next_find_operators(&next.allocator, next.operators_new);
    describe_loader();
    find_fast_clock();
    next.find_object = find_anywhere("_dl_find_object", NULL);
}
