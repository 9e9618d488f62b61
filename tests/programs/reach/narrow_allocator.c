/* An allocator that aligns small blocks to only 8 bytes, as the jemalloc of redis and valkey does.
 * It is for one thread. Each size has a region of its own. */
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

enum { NARROW_CLASSES = 8, CLASSES = 24, REGION = 32 << 20 };

static char *regions;
static size_t used[CLASSES];
static size_t freed[CLASSES]; /* Offsets, since pointers would seem to hold the blocks before. */

static size_t size_of(size_t class)
{
    return class < NARROW_CLASSES ? 8 * (class + 1) : 128UL << (class - NARROW_CLASSES);
}

static size_t class_of(const void *block)
{
    return (size_t)((const char *)block - regions) / REGION;
}

static void *take(size_t size)
{
    regions = regions
                  ?: mmap(NULL, (size_t)CLASSES * REGION, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t class = 0;
    while (size_of(class) < size)
        class += 1;
    if (freed[class]) {
        size_t *block = (size_t *)(regions + freed[class]);
        freed[class] = *block;
        return block;
    }
    used[class] += size_of(class);
    return regions + class * REGION + used[class];
}

static void give_back(size_t *block)
{
    if (block) {
        *block = freed[class_of(block)];
        freed[class_of(block)] = (size_t)((char *)block - regions);
    }
}

size_t malloc_usable_size(void *block)
{
    return block ? size_of(class_of(block)) : 0;
}

void *malloc(size_t size)
{
    return take(size);
}

void free(void *block)
{
    give_back(block);
}

void *calloc(size_t count, size_t size)
{
    return memset(take(count * size), 0, count * size);
}

void *realloc(void *old, size_t size)
{
    void *block = take(size);
    if (old)
        memcpy(block, old, size_of(class_of(old)) < size ? size_of(class_of(old)) : size);
    give_back(old);
    return block;
}
