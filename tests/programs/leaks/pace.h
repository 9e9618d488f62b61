/* Spreads a program's work evenly over time. After a stall it catches up, so rates hold. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif

/* Stops the compiler from removing an allocation, or making its call a jump. */
static inline void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

/* Sleeps until so many seconds after the first call. */
static inline void pace_until(double seconds)
{
    static struct timespec start;
    if (!start.tv_sec && !start.tv_nsec)
        clock_gettime(CLOCK_MONOTONIC, &start);
    long long nanoseconds = start.tv_nsec + (long long)(seconds * 1e9);
    struct timespec due = {start.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL))
        continue;
}
