/* The monotonic clock for samples, at a third of the cost of a real reading. For a short while
 * after each real reading it counts processor ticks, so it may be off by a microsecond or so. */
#pragma once

#include "shim/base/thread.h"

/* Ticks for which a reading holds: some 100 microseconds. 0 until their length is known. */
extern uint64_t clock_span __attribute__((visibility("hidden")));
extern uint64_t clock_tick_length __attribute__((visibility("hidden"))); /* in 2^-20 nanoseconds */

static inline uint64_t clock_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

uint64_t clock_read(void);

static inline uint64_t clock_now(void)
{
    uint64_t span = __atomic_load_n(&clock_span, __ATOMIC_ACQUIRE);
    uint64_t passed = span ? clock_ticks() - thread_self.clock_ticks : 0;
    if (passed >= span)
        return clock_read();
    return thread_self.clock_time +
           (passed * __atomic_load_n(&clock_tick_length, __ATOMIC_RELAXED) >> 20);
}

/* The kernel's id of a thread's CPU clock. */
static inline int clock_of_thread(int id)
{
    enum { SCHEDULER_CLOCK = 2, OF_THREAD = 4 };
    return (int)(~(unsigned)id << 3) | SCHEDULER_CLOCK | OF_THREAD;
}
