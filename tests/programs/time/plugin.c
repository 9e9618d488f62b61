/* With -DENTRY, a library for tool/plugin.c's program that computes for a tenth of a second. */
#include <stddef.h>
#include <time.h>

#ifdef ENTRY
__attribute__((noinline)) static void ENTRY(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

void run(size_t size)
{
    (void)size;
    ENTRY();
}
#endif
