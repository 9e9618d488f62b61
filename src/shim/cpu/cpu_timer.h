/* A timer on each thread's CPU clock. Its signal reaches only a thread that is running, on its way
 * back from the kernel, so it breaks no blocking call. */
#pragma once

#include "shim/time/timed_threads.h"

/* Before and after a recording. These and the next two need lock_timed_threads. */
bool cpu_timer_begin(uint64_t period);
void cpu_timer_end(void);

/* Returns 0 or an errno value. */
int cpu_timer_start(struct timed_thread *thread);
void cpu_timer_stop(struct timed_thread *thread);

/* Call it after creating a thread, since libc then takes the signal for itself. */
void cpu_timer_reclaim_signal(void);

/* In a forked child, which inherits no timer. */
void cpu_timer_forget(void);
