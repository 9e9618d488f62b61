/* Gives each thread an account and a CPU timer while time is recorded, and takes them away. */
#pragma once

#include "shim/cpu/cpu_timer.h"
#include "shim/time/accounts.h"

/* These three need lock_time_session, and take lock_timed_threads themselves. */

/* Makes `table` the accounts_table, and starts every thread's timer. Under attach each thread must
 * start its own. */
bool thread_timers_start(struct time_table *table, uint64_t period, struct time_filter filter,
                         cpu_timer_sampler *sampler);

/* Returns whether every thread has let go of the table, so that it may be released. */
bool thread_timers_stop(bool has_wall);

/* Charges what each thread has spent since its last sample. */
void thread_timers_settle(void);

/* The rest need lock_timed_threads. */

void thread_timers_add_self(uintptr_t routine);

/* Under attach, starts the calling thread's timer if it can be given a signal stack. The thread
 * keeps that for life, since a runtime such as Go's may have come to rely on it. `sp` is the
 * thread's own. */
void thread_timers_start_self(uintptr_t sp);

/* For a thread that was found running. */
void thread_timers_adopt(int id);

void thread_timers_remove(struct timed_thread *thread);
