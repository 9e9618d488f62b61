/* Timers on threads' CPU clocks, for CPU profiles and causal ones. Their signal reaches only a
 * thread that is running, on its way back from the kernel, so it breaks no blocking call.
 *
 * It is not SIGPROF but one of the two that glibc keeps for itself, and lets no program block, wait
 * for, ignore or handle. So threads that block all signals are sampled, resetting every handler is
 * not fatal, and SIGPROF stays the program's. glibc's own uses of the signal are passed on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* Each of our two libraries takes its own, so that they can share a process. */
enum cpu_timer_signal { CPU_TIMER_CANCEL_SIGNAL = 32, CPU_TIMER_SETUID_SIGNAL = 33 };

/* Runs in the signal's handler, with the thread busy and errno kept; `was_busy` is from before.
 * Returns the thread's CPU time since its timer started, or 0 if the period is no longer than a
 * tick. */
typedef uint64_t cpu_timer_sampler(const ucontext_t *context, bool was_busy);

/* A `period` of 0 is every tick. Returns false if the signal cannot be handled. */
bool cpu_timer_begin(enum cpu_timer_signal signal, uint64_t period, cpu_timer_sampler *sampler);

/* Stops every timer, and lets none start until the next cpu_timer_begin. */
void cpu_timer_end(void);

struct cpu_timer;

/* Returns 0 or an errno value. `*timer` is for cpu_timer_stop, which makes it NULL again. */
int cpu_timer_start(int thread, struct cpu_timer **timer);
void cpu_timer_stop(struct cpu_timer **timer);

/* Takes the shim's signal, and has `listener` called as a sampler is whenever a file sends it. */
typedef void cpu_timer_listener(const ucontext_t *context, bool was_busy);
bool cpu_timer_listen(cpu_timer_listener *listener);

/* Call it after a thread is created or cancelled, when glibc takes the signal for itself. */
void cpu_timer_reclaim_signal(void);

/* For a thread that an attach has borrowed. A signal that is still
 * pending would break the call in which that thread was waiting. */
void cpu_timer_discard_signals(void);

/* In a forked child, which inherits no timer. */
void cpu_timer_forget(void);
