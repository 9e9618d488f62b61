/* Defines string functions of its own, as sanitizers do. ThreadSanitizer would report races in a
 * profiler that called them, since it cannot see the profiler's locks. */
#include "hazard.h"

static volatile int is_watching;

static void refuse_if_watching(void)
{
    int was_called = is_watching;
    if (was_called)
        is_watching = 0; /* the failure's message needs memcpy */
    CHECK(!was_called);
}

int strcmp(const char *a, const char *b)
{
    refuse_if_watching();
    for (; *a && *a == *b; a++)
        b++;
    return (unsigned char)*a - (unsigned char)*b;
}

void *memcpy(void *to, const void *from, size_t size)
{
    refuse_if_watching();
    for (size_t i = 0; i < size; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

static void *work(void *unused)
{
    spin_for_some_ticks();
    leak_site();
    return unused;
}

int main(void)
{
    is_watching = 1;
    join(start(work, NULL));
    return 0;
}
