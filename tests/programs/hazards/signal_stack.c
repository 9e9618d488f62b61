/* Threads set signal stacks of their own, and find only those. Sanitizers unmap the stack that
 * they find at a thread's end, and a sample must not overflow a small one. */
#include "hazard.h"
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { GUARD = 1 << 16, SMALL = 2048, CLASSIC = 8192, LARGE = 1 << 16 };
enum { AUTODISARM = INT_MIN }; /* SS_AUTODISARM, which libc does not define */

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

static ucontext_t in_handler, elsewhere;

static void work_elsewhere(void)
{
    spin_for_some_ticks();
    setcontext(&in_handler);
}

/* As a library of preemptive green threads does. */
static void switch_away(int number)
{
    volatile int kept[256];
    for (int i = 0; i < 256; i++)
        kept[i] = number;
    CHECK(swapcontext(&in_handler, &elsewhere) == 0);
    for (int i = 0; i < 256; i++)
        CHECK(kept[i] == number);
}

static void *switch_in_handler(void *size)
{
    static char signal_memory[LARGE], context_memory[LARGE];
    const stack_t own = {signal_memory, AUTODISARM, (size_t)size};
    if (size && sigaltstack(&own, NULL) != 0)
        return NULL;
    CHECK(getcontext(&elsewhere) == 0);
    elsewhere.uc_stack = (stack_t){.ss_sp = context_memory, .ss_size = sizeof context_memory};
    makecontext(&elsewhere, work_elsewhere, 0);
    const struct sigaction action = {.sa_handler = switch_away, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    return NULL;
}

static void check_at_end(void *expected)
{
    stack_t found;
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_sp == expected);
}

static void *keep_to_the_end(void *size)
{
    pthread_key_t key;
    CHECK(pthread_key_create(&key, check_at_end) == 0);
    CHECK(pthread_setspecific(key, set_stack((size_t)size).ss_sp) == 0);
    return NULL;
}

int main(void)
{
    static const size_t sizes[] = {SMALL, CLASSIC, 2 * CLASSIC, LARGE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        pthread_t waiter = start(wait_for_cancellation, (void *)sizes[i]);
        join(start(work, (void *)sizes[i]));
        CHECK(pthread_cancel(waiter) == 0 && join(waiter) == PTHREAD_CANCELED);
    }
    join(start(switch_in_handler, NULL));
    join(start(switch_in_handler, (void *)(CLASSIC + CLASSIC / 2)));
    join(start(keep_to_the_end, (void *)CLASSIC));
    leak_site();
    return 0;
}
