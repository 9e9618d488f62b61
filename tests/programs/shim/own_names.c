/* Calls allocators by their own names. Those that the allocator in use lacks stay NULL. */
#include "scenario.h"
#include <dlfcn.h>

#define WEAK __attribute__((weak))
WEAK void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
WEAK void *tc_malloc(size_t), *tc_realloc(void *, size_t), tc_free(void *);
WEAK void *tc_newarray(size_t), tc_deletearray_sized(void *, size_t);
WEAK void *mi_malloc(size_t), *reallocf(void *, size_t), mi_free(void *), *mi_heap_new(void);
WEAK void *mi_heap_calloc_aligned(void *, size_t, size_t, size_t), mi_heap_destroy(void *);
WEAK char *mi_strdup(const char *);
WEAK int mi_reallocarr(void *, size_t, size_t), mi_posix_memalign(void **, size_t, size_t);

static void *(*make)(size_t), *(*resize)(void *, size_t), (*release)(void *);
static void *blocks[4], *heap;

SITE(made)
{
    for (int i = 0; i < 4; i++)
        blocks[i] = keep(i < 3 ? make(1000) : malloc(1000));
}

SITE(resized)
{
    keep(resize(blocks[0], 5000));
}

/* Leaves one block of each site. */
static void mix_with_standard_names(void)
{
    made(), resized();
    free(blocks[1]);
    release(blocks[3]);
}

static void glibc(void)
{
    make = __libc_malloc, resize = __libc_realloc, release = __libc_free;
    mix_with_standard_names();
}

static void by_handle(void)
{
    void *library = dlopen(scenario_arguments[0], RTLD_NOW | RTLD_NOLOAD);
    CHECK(library);
    make = dlsym(library, "malloc"), resize = dlsym(library, "realloc");
    release = dlsym(library, "free");
    mix_with_standard_names();
}

SITE(others)
{
    if (tc_newarray) {
        keep(tc_newarray(300));
        tc_deletearray_sized(tc_newarray(200), 200);
        return;
    }
    void *block;
    keep(mi_strdup("123456789"));
    CHECK(mi_posix_memalign(&block, 64, 90) == 0 && mi_reallocarr(&block, 20, 10) == 0);
}

static void tcmalloc(void)
{
    make = tc_malloc, resize = tc_realloc, release = tc_free;
    mix_with_standard_names(), others();
}

SITE(in_heap)
{
    for (int i = 0; i < 50; i++)
        keep(mi_heap_calloc_aligned(heap, 7, 10, 256));
}

static void mimalloc(void)
{
    make = mi_malloc, resize = reallocf, release = mi_free;
    mix_with_standard_names(), others();
    heap = mi_heap_new();
    in_heap();
    mi_heap_destroy(heap);
}

/* Prints those of the names whose calls would not reach the shim. */
static void unhooked(void)
{
    for (char **name = scenario_arguments; *name; name++) {
        Dl_info place;
        CHECK(dladdr(dlsym(RTLD_DEFAULT, *name), &place));
        if (!strstr(place.dli_fname, "libheapsamp"))
            puts(*name);
    }
}

SITE(overrun)
{
    char *word = keep(malloc(5));
    memset(word, 1, 6);
    free(keep(word));
}

SITE(loads_plugin)
{
    CHECK(dlopen(scenario_arguments[0], RTLD_NOW | RTLD_GLOBAL));
}

SITE(loses_block)
{
    leak(3, 4321);
}

SCENARIOS(SCENARIO(glibc), SCENARIO(by_handle), SCENARIO(tcmalloc), SCENARIO(mimalloc),
          SCENARIO(unhooked), SCENARIO(overrun), SCENARIO(loads_plugin), SCENARIO(loses_block))
