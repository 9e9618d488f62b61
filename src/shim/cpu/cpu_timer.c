/* The signal is not SIGPROF but the one with which glibc carries a change of user to every thread.
 * glibc lets no program block, wait for, ignore or handle it. So threads that block all signals are
 * sampled, resetting every handler is not fatal, and SIGPROF stays the program's. */
#include "shim/cpu/cpu_timer.h"

#include "shim/base/key_index.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/time/accounts.h"

#include <errno.h>

enum {
    SAMPLE_SIGNAL = 33,
    /* glibc's other one, which it leaves alone until a thread is cancelled. */
    WATCH_SIGNAL = 32,
    WATCH_PERIOD = 50000000,
    /* A thread is sampled on every tick for this many periods, so that a short life is resolved. */
    YOUNG_PERIODS = 2,
    NEXT_TICK = 20000, /* with less, a timer could expire while it is being set */
};

typedef void handler(int number, siginfo_t *info, void *context);

static handler *libcs_handler;
static bool has_signal;
static uint64_t period, tick;
/* libc installs its handler with the first thread, which it may start by itself, past any hook. So
 * while there is one thread, a slow timer looks out for that. */
static int watch = TIMED_THREADS_NO_TIMER;

static long arm(int timer, uint64_t first, uint64_t interval)
{
    const struct itimerspec times = {os_timespec(interval), os_timespec(first)};
    return OS_CALL(SYS_timer_settime, timer, 0, &times, NULL);
}

static int create(int id, int signal, int *timer)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal, ._sigev_un._tid = id};
    int made;
    long result = OS_CALL(SYS_timer_create, timed_threads_clock(id), &event, &made);
    if (result == 0)
        __atomic_store_n(timer, made, __ATOMIC_SEQ_CST);
    return (int)-result;
}

static void destroy(int *timer)
{
    int old = __atomic_exchange_n(timer, TIMED_THREADS_NO_TIMER, __ATOMIC_ACQ_REL);
    if (old != TIMED_THREADS_NO_TIMER)
        OS_CALL(SYS_timer_delete, old);
}

/* Gaps are random, so that samples do not fall in step with a loop of the program's. A timer fires
 * half a tick late on average. */
static uint64_t next_gap(uint64_t spent)
{
    return spent < YOUNG_PERIODS * period
               ? NEXT_TICK
               : (period - tick) / 2 + NEXT_TICK + key_mix(0, spent) % period;
}

static void sample(const ucontext_t *context, bool is_in_shim)
{
    struct timed_thread *thread = timed_threads_self();
    if (!thread)
        return;
    uint64_t spent = accounts_add_running(thread, context, is_in_shim);
    int timer = __atomic_load_n(&thread->timer, __ATOMIC_ACQUIRE);
    if (period > tick && timer != TIMED_THREADS_NO_TIMER)
        arm(timer, next_gap(spent), period);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TIMER) {
        handler *libcs = __atomic_load_n(&libcs_handler, __ATOMIC_ACQUIRE);
        if (libcs)
            libcs(number, info, context);
        return;
    }
    /* Go without cgo replaces the thread's TLS, and only later this handler. */
    if (!os_thread_pointer())
        return;
    int saved = errno;
    bool was_busy = thread_enter(), was_hurried = thread_self.may_not_wait;
    thread_self.may_not_wait = true;
    sample(context, was_busy);
    thread_self.may_not_wait = was_hurried;
    thread_leave(was_busy);
    errno = saved;
}

static bool is_function(const void *disposition)
{
    return disposition != SIG_DFL && disposition != SIG_IGN && disposition != SIG_ERR;
}

static bool claim_signal(void)
{
    void *present = os_signal_handler(SAMPLE_SIGNAL);
    if (present == on_signal || present == SIG_ERR)
        return present == on_signal;
    __atomic_store_n(&libcs_handler, is_function(present) ? present : NULL, __ATOMIC_RELEASE);
    return os_handle_signal(SAMPLE_SIGNAL, on_signal, OS_DEFERRABLE_SIGNALS);
}

void cpu_timer_reclaim_signal(void)
{
    if (__atomic_load_n(&has_signal, __ATOMIC_RELAXED) && !thread_is_programs_only()) {
        claim_signal();
        destroy(&watch);
    }
}

static void on_watch(int number)
{
    (void)number;
    cpu_timer_reclaim_signal();
}

bool cpu_timer_begin(uint64_t new_period)
{
    tick = os_tick_length();
    period = new_period;
    if (!claim_signal())
        return false;
    __atomic_store_n(&has_signal, true, __ATOMIC_RELAXED);
    void *present = os_signal_handler(WATCH_SIGNAL);
    if (thread_is_programs_only() && (present == on_watch || !is_function(present)) &&
        os_handle_signal(WATCH_SIGNAL, on_watch, OS_DEFERRABLE_SIGNALS) &&
        create(thread_id(), WATCH_SIGNAL, &watch) == 0)
        arm(watch, WATCH_PERIOD, WATCH_PERIOD);
    return true;
}

/* The handlers stay, since a signal may be on its way. */
void cpu_timer_end(void)
{
    __atomic_store_n(&has_signal, false, __ATOMIC_RELAXED);
    destroy(&watch);
}

/* At the highest rate the interval is well below the tick, so that none is missed. */
static uint64_t interval(void)
{
    return period > tick ? period : tick / 8;
}

int cpu_timer_start(struct timed_thread *thread)
{
    return create(thread->id, SAMPLE_SIGNAL, &thread->timer)
               ?: (int)-arm(thread->timer, NEXT_TICK, interval());
}

void cpu_timer_stop(struct timed_thread *thread)
{
    destroy(&thread->timer);
}

void cpu_timer_forget(void)
{
    watch = TIMED_THREADS_NO_TIMER;
}
