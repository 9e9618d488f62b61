#pragma once

#include <time.h>

static inline double cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline void spin(double steps)
{
    for (unsigned long left = (unsigned long)steps, value = 1; left; left--) {
        value *= value | 3;
        __asm__ volatile("" : "+r"(value));
    }
}

/* Uses this much CPU time, however busy the machine is. It seldom reads the clock: on a busy core
 * that gives the scheduler a chance to switch threads between ticks, where no sample sees them. */
static inline void burn(double milliseconds)
{
    double now = cpu_milliseconds(), end = now + milliseconds;
    for (double steps = 20000; now < end;) {
        double then = now;
        spin(steps);
        now = cpu_milliseconds();
        steps = 1000 + 0.95 * (end - now) * steps / (now - then);
    }
}
