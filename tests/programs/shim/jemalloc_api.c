/* Uses jemalloc's own functions if they exist, and says whether they do. */
#include "scenario.h"
#include <dlfcn.h>

void *mallocx(size_t size, int flags) __attribute__((weak));
void *rallocx(void *block, size_t size, int flags) __attribute__((weak));
size_t xallocx(void *block, size_t size, size_t extra, int flags) __attribute__((weak));
void dallocx(void *block, int flags) __attribute__((weak));
void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

static void *blocks[6];

SITE(by_mallocx)
{
    for (int i = 0; i < 6; i++)
        blocks[i] = keep(mallocx(1000, 0));
}

SITE(by_rallocx)
{
    keep(rallocx(blocks[0], 5000, 0));
}

SITE(by_xallocx)
{
    CHECK(xallocx(blocks[1], 1020, 0, 0) >= 1020);
    CHECK(xallocx(blocks[2], 1 << 20, 0, 0) < 1 << 20);
}

SITE(by_dlsym)
{
    keep(((void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx"))(3000, 0));
}

int main(void)
{
    if (!mallocx && !sdallocx && !dlsym(RTLD_DEFAULT, "mallocx") && !dlsym(RTLD_DEFAULT, "xallocx"))
        return puts("absent") < 0;
    CHECK(mallocx && rallocx && xallocx && dallocx && sdallocx);
    by_mallocx(), by_rallocx(), by_xallocx(), by_dlsym();
    dallocx(blocks[3], 0);
    sdallocx(blocks[4], 1000, 0);
    free(blocks[5]);
    return puts("present") < 0;
}
