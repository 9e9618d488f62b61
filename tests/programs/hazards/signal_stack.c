/* Threads set signal stacks of their own, and find only those. Sanitizers unmap the stack that
 * they find at a thread's end, and a sample must not overflow a small one. */
#include "hazard.h"
#include <signal.h>
#include <sys/mman.h>

enum { GUARD = 1 << 16, SMALL = 2048, CLASSIC = 8192, LARGE = 1 << 16 };

/* The size is 0 if it is too small for this processor's signal frame. */
static stack_t set_stack(size_t size)
{
    char *area = mmap(NULL, GUARD + LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && mprotect(area + GUARD, LARGE, PROT_READ | PROT_WRITE) == 0);
    stack_t found, own = {.ss_sp = area + GUARD, .ss_size = size};
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_flags == SS_DISABLE);
    if (sigaltstack(&own, NULL) == 0)
        return own;
    CHECK(errno == ENOMEM);
    return (stack_t){0};
}

static void *work(void *size)
{
    stack_t found, own = set_stack((size_t)size);
    spin_for_some_ticks();
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &found) == 0);
    CHECK(found.ss_sp == own.ss_sp && found.ss_size == own.ss_size);
    munmap(found.ss_sp, found.ss_size);
    spin_for_some_ticks();
    return NULL;
}

/* A cancellation unwinds from within a signal handler, which takes much stack. */
static void *wait_for_cancellation(void *size)
{
    set_stack((size_t)size);
    for (;;)
        pause();
}

int main(void)
{
    static const size_t sizes[] = {SMALL, CLASSIC, 2 * CLASSIC, LARGE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        pthread_t waiter = start(wait_for_cancellation, (void *)sizes[i]);
        join(start(work, (void *)sizes[i]));
        CHECK(pthread_cancel(waiter) == 0 && join(waiter) == PTHREAD_CANCELED);
    }
    leak_site();
    return 0;
}
