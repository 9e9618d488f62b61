/* Maps and unmaps whole and partial regions, beside 64 MiB of heap. Sizes are in units of 64 KiB.
 */
#include "scenario.h"
#include <sys/mman.h>

#define UNIT (64L << 10)
#define MAP(place, units, flags)                                                                   \
    (char *)keep(mmap(place, (units)*UNIT, PROT_READ | PROT_WRITE,                                 \
                      MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0))

static char *region;

SITE(kept)
{
    MAP(NULL, 10, 0);
}

SITE(released)
{
    CHECK(munmap(MAP(NULL, 10, 0), 10 * UNIT) == 0);
}

SITE(nibbled)
{
    char *start = MAP(NULL, 10, 0);
    CHECK(munmap(start, UNIT) == 0 && munmap(start + 8 * UNIT, 2 * UNIT) == 0);
    CHECK(munmap(start + 3 * UNIT, UNIT) == 0 && munmap(start + 1, UNIT) != 0);
}

SITE(original)
{
    region = MAP(NULL, 10, 0);
}

SITE(overlay)
{
    MAP(region + 6 * UNIT, 4, MAP_FIXED);
}

SITE(moved)
{
    CHECK(mremap(region, 2 * UNIT, 30 * UNIT, MREMAP_MAYMOVE) != MAP_FAILED);
}

SITE(by_sbrk)
{
    CHECK(sbrk(5 * UNIT) != (void *)-1 && sbrk(-2 * UNIT) != (void *)-1);
}

SITE(heap)
{
    leak(1024, UNIT);
}

int main(void)
{
    heap(), kept(), released(), nibbled(), original(), overlay(), moved();
#ifndef NO_SBRK /* it fails under qemu, profiled or not */
    by_sbrk();
#endif
    return 0;
}
