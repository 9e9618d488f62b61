/* What the programs that spend time share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MILLISECOND 1000000L
#define NAMED __attribute__((noinline, used)) static
#define KEEP_FRAME() __asm__ volatile("")
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define SPIN() for (volatile int spins = 0; spins < 20000; spins++)

static inline int64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static inline void report(const char *name, int64_t value)
{
    printf("%s %ld\n", name, value);
    fflush(stdout);
}

/* Defines a function that uses about this much CPU time, and returns how much. Its name in the code
 * keeps the compiler from folding it with its like. */
#define SPENDER(name)                                                                              \
    NAMED int64_t name(int64_t time)                                                               \
    {                                                                                              \
        __asm__ volatile("/* " #name " */");                                                       \
        int64_t begin = now(CLOCK_THREAD_CPUTIME_ID), spent;                                       \
        while ((spent = now(CLOCK_THREAD_CPUTIME_ID) - begin) < time)                              \
            SPIN();                                                                                \
        return spent;                                                                              \
    }
