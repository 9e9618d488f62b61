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

/* Call it with true before pausing threads, and with false afterwards. A pause wakes them, and a
 * timer which fired on their way back to sleep would end the sleep with EINTR. */
void cpu_timer_suspend_all(bool suspends);

/* Call it last in a thread that the tool has woken, for the same reason. Block signals first. */
void cpu_timer_skip_sample(void);

/* In a forked child, which inherits no timer. */
void cpu_timer_forget(void);
