/* Linked with libc first, so malloc stays glibc's while ALLOCATE calls another allocator. */
#include "../hazards/hazard.h"

void *mallocx(size_t size, int flags), *mi_malloc(size_t size), *tc_malloc(size_t size);

#ifndef ALLOCATE
#define ALLOCATE malloc
#endif

enum { COUNT = 1000, SIZE = 64 };

NOINLINE static char *make_record(int letter)
{
    return keep(memset(ALLOCATE(SIZE), letter, SIZE));
}

int main(void)
{
    static char *records[COUNT];
    for (int i = 0; i < COUNT; i++)
        records[i] = make_record('a' + i % 26);
    for (int i = 0; i < COUNT; i++)
        CHECK(records[i][0] == 'a' + i % 26 && records[i][SIZE - 1] == 'a' + i % 26);
}
