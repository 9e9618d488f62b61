#include "shim/loader/next.h"

#include "shim/base/os.h"

#include <string.h>
#include <sys/auxv.h>

struct next next;

static const struct link_map *own_link(void)
{
    const struct link_map *link = elf_object_list();
    while (link && !elf_object_is_shim(link->l_ld))
        link = link->l_next;
    return link;
}

static void *search(const struct link_map *link, const struct link_map *end, const char *name,
                    struct elf_object *owner)
{
    for (; link != end; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        void *function = elf_object_function(&object, name);
        if (function && owner)
            *owner = object;
        if (function)
            return function;
    }
    return NULL;
}

void *next_find(const char *name, struct elf_object *owner)
{
    const struct link_map *own = own_link();
    return own ? search(own->l_next, NULL, name, owner) : NULL;
}

static void fill_from(const struct elf_object *object)
{
#define NEXT_FILL(result, name, parameters)                                                        \
    if (!next.name)                                                                                \
        next.name = (__typeof__(next.name))elf_object_function(object, #name);
    NEXT_FUNCTIONS(NEXT_FILL)
}

static void find_fast_clock(void)
{
    for (const struct link_map *link = elf_object_list(); link; link = link->l_next) {
        if (strncmp(link->l_name, "linux-vdso", 10) != 0)
            continue;
        struct elf_object vdso;
        elf_object_open_link(&vdso, link);
        void *clock = elf_object_function(&vdso, "__vdso_clock_gettime");
        os_use_fast_clock(clock ? clock : elf_object_function(&vdso, "__kernel_clock_gettime"));
    }
}

/* Behind the shim if possible. When it was loaded after libc, whatever comes first. */
static void *find_anywhere(const char *name, struct elf_object *owner)
{
    void *function = next_find(name, owner);
    return function ? function : search(elf_object_list(), own_link(), name, owner);
}

void next_resolve(void)
{
    find_anywhere("malloc", &next.allocator);
    find_anywhere("gnu_get_libc_version", &next.libc);
    const struct link_map *own = own_link();
    search(elf_object_list(), own, "malloc", &next.preemptor);
    for (const struct link_map *link = own ? own->l_next : NULL; link; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        fill_from(&object);
    }
    fill_from(&next.allocator);
    fill_from(&next.libc);

    if (next.allocator.dynamic != next.libc.dynamic && elf_object_find_segments(&next.allocator, 0))
        elf_object_span(&next.allocator, 0, &next.allocator_start, &next.allocator_end);
    find_fast_clock();
    next.find_object = find_anywhere("_dl_find_object", NULL);
}
