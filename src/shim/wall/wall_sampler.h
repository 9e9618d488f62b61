/* Wall-clock time. A thread of the shim's looks at every thread in turn, and signals none. A
 * blocked thread's time goes to the stack that it sleeps in; a running one's is owed to its next
 * CPU sample. Starting, stopping and pausing need lock_time_session, and not lock_timed_threads. */
#pragma once

#include "shim/time/timed_threads.h"

/* The first two are called with lock_timed_threads: for a thread that has no record, and for one
 * that has ended unannounced. */
struct wall_sampler_calls {
    void (*adopt)(int id);
    void (*remove)(struct timed_thread *thread);
    void (*after_round)(void); /* which may not wait for a lock */
};

void wall_sampler_start(uint64_t period, unsigned depth, struct wall_sampler_calls calls);
void wall_sampler_stop(void);
bool wall_sampler_is_wanted(void);

/* Ends the thread for a while. Pauses nest. */
void wall_sampler_pause(void);
void wall_sampler_resume(void);

/* How often the thread has blocked and been preempted, up to its last end. */
struct wall_sampler_switches {
    uint64_t waits, preemptions;
};
struct wall_sampler_switches wall_sampler_switches(void);

/* Around dlclose: a thread may wake and unload the code whose unwind rules are being read. */
void wall_sampler_begin_unloading(void);
void wall_sampler_end_unloading(void);

/* In a forked child, which has no such thread. */
void wall_sampler_forget(void);
