#include "target/running/pages.h"

#include <sys/mman.h>

enum { LARGE_MAPPING = 48 << 20 };

static void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* The index and the copy are read in no order. */
    if (size > LARGE_MAPPING)
        madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

static void unmap_pages(void *pages, size_t size)
{
    munmap(pages, size);
}

struct scratch pages_scratch(void)
{
    return (struct scratch){map_pages, unmap_pages, .chunks = NULL};
}
