/* Preloaded behind the profiler, to give any program a heap of 10 GB before main. The blocks are
 * never touched, and their sizes vary so that they land all over the address filter. */
#include <malloc.h>
#include <stdlib.h>

enum { BLOCKS = 200000 };
static void *volatile last;

__attribute__((constructor)) static void take_on_ballast(void)
{
    unsigned seed = 1;
    mallopt(M_TOP_PAD, 64 << 20);
    for (int i = 0; i < BLOCKS; i++)
        last = malloc(16 + (size_t)rand_r(&seed) % 113000);
}
