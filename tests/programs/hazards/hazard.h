/* Pieces shared by the hazard programs: a check, allocation traffic and a known leak.
 * A program exits 0 and writes nothing to stdout when everything it checks holds. */
#ifndef HAZARD_H
#define HAZARD_H
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa, unused))

#define CHECK(cond)                                                                                \
    do {                                                                                           \
        if (!(cond)) {                                                                             \
            dprintf(2, "%s:%d: failed: %s\n", __FILE__, __LINE__, #cond);                          \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

/* Makes a pointer look used, so the compiler keeps the call that produced it. */
static inline void *keep(void *p)
{
    __asm__ volatile("" : "+r"(p) : : "memory");
    return p;
}

/* Allocates and frees `count` blocks, 16 KiB each on average. */
NOINLINE static void churn(int count)
{
    for (int i = 0; i < count; i++) {
        void *p = keep(malloc(64 + (size_t)(i % 32) * 1056));
        CHECK(p != NULL);
        free(p);
    }
}

/* Passes 2 GiB of untouched memory through the heap, enough to set off a dump. */
NOINLINE static void surge(void)
{
    for (int i = 0; i < 16; i++)
        free(keep(malloc((size_t)128 << 20)));
}

/* Uses enough CPU time that any profiler's timer strikes. */
NOINLINE static void spin_for_some_ticks(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 40; clock() < end;)
        continue;
}

#ifndef OWN_LEAK_SITE
/* Leaks 8 MiB in 128 blocks. */
NOINLINE static void leak_site(void)
{
    for (int i = 0; i < 128; i++)
        CHECK(keep(malloc(64 << 10)) != NULL);
}
#endif

static inline pthread_t start(void *(*body)(void *), void *arg)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, arg) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void reap(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

#endif
