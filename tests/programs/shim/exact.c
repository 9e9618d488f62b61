/* Uses every C allocation function from a site of its own: ten blocks, of which four are freed. */
#include "scenario.h"
#include <malloc.h>

#define TEN(name, call)                                                                            \
    SITE(name)                                                                                     \
    {                                                                                              \
        for (int i = 0; i < 10; i++) {                                                             \
            void *block = keep(call);                                                              \
            CHECK(block != NULL);                                                                  \
            if (i < 4)                                                                             \
                free(block);                                                                       \
        }                                                                                          \
    }

static inline __attribute__((always_inline)) void *aligned(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : NULL;
}

TEN(by_malloc, malloc(1001))
TEN(by_empty_malloc, malloc(0))
TEN(by_tiny_malloc, malloc(3))
TEN(by_large_malloc, malloc(5000000))
TEN(by_calloc, calloc(3, 334))
TEN(by_realloc, realloc(keep(NULL), 1003))
TEN(by_reallocarray, reallocarray(NULL, 4, 251))
TEN(by_posix_memalign, aligned(1005))
TEN(by_aligned_alloc, aligned_alloc(64, 1024))
TEN(by_memalign, memalign(128, 1007))
TEN(by_valloc, valloc(1008))
TEN(by_strdup, strdup((const char *)keep("123456789")))

static void *chain;

SITE(first_link)
{
    chain = keep(malloc(100));
}

SITE(later_links)
{
    for (size_t size = 200; size <= 1000; size += 100)
        chain = keep(realloc(chain, size));
}

SITE(by_pvalloc)
{
    keep(pvalloc(1009));
}

static void *global;

SITE(freed_by_destructor)
{
    global = keep(malloc(777));
}

__attribute__((destructor)) static void tear_down(void)
{
    free(global);
}

int main(void)
{
    by_malloc(), by_empty_malloc(), by_tiny_malloc(), by_large_malloc(), by_calloc(), by_realloc();
    by_reallocarray(), by_posix_memalign(), by_aligned_alloc(), by_memalign(), by_valloc();
    by_strdup(), first_link(), later_links(), by_pvalloc(), freed_by_destructor();
    return 0;
}
