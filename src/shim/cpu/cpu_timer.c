#include "shim/cpu/cpu_timer.h"

#include "shim/base/clock.h"
#include "shim/base/key_index.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <errno.h>
#include <signal.h>

enum {
    /* glibc leaves this one alone until a thread is cancelled. */
    WATCH_SIGNAL = CPU_TIMER_CANCEL_SIGNAL,
    WATCH_PERIOD = 50000000,
    /* A thread is sampled on every tick for this many periods, so that a short life is resolved. */
    YOUNG_PERIODS = 2,
    /* The kernel looks at CPU timers once a tick, so any short time means the next tick. With less,
     * a timer could expire while it is being set. */
    NEXT_TICK = 20000,
    EVERY_TICK = 100000,
    /* A thread that an attach has borrowed must be back in the program before its first signal. */
    AFTER_ATTACH = 10000000,
    MOST_TIMERS = 1 << 16,
};

typedef void handler(int number, siginfo_t *info, void *context);

static struct cpu_timer {
    int32_t id; /* the kernel's plus 1, or 0 if this is free */
} timers[MOST_TIMERS];
static uint32_t first_free, timers_used; /* a hint, and a bound */

static handler *libcs_handler;
static cpu_timer_sampler *sampler;
static cpu_timer_listener *listener;
static int sample_signal;
static bool is_on;
static uint64_t period, tick;
/* libc installs its setuid handler with the first thread, which it may start by itself, past any
 * hook. So while there is one thread, a slow timer looks out for that. */
static struct cpu_timer *watch;

static int arm(int id, uint64_t first, uint64_t interval)
{
    const struct itimerspec times = {os_timespec(interval), os_timespec(first)};
    return (int)-OS_CALL(SYS_timer_settime, id, 0, &times, NULL);
}

static struct cpu_timer *keep(int id)
{
    const uint32_t start = __atomic_load_n(&first_free, __ATOMIC_RELAXED);
    for (uint32_t i = 0; i < MOST_TIMERS; i++) {
        uint32_t place = (start + i) % MOST_TIMERS, used = 0;
        int32_t unused = 0;
        if (!__atomic_compare_exchange_n(&timers[place].id, &unused, id + 1, false,
                                         __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
            continue;
        while (used <= place && !__atomic_compare_exchange_n(&timers_used, &used, place + 1, true,
                                                             __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            continue;
        __atomic_store_n(&first_free, place + 1, __ATOMIC_RELAXED);
        return &timers[place];
    }
    OS_CALL(SYS_timer_delete, id);
    return NULL;
}

void cpu_timer_stop(struct cpu_timer **timer)
{
    struct cpu_timer *old = __atomic_exchange_n(timer, NULL, __ATOMIC_ACQ_REL);
    const int32_t id = old ? __atomic_exchange_n(&old->id, 0, __ATOMIC_SEQ_CST) : 0;
    if (!id)
        return;
    OS_CALL(SYS_timer_delete, id - 1);
    if (old - timers < __atomic_load_n(&first_free, __ATOMIC_RELAXED))
        __atomic_store_n(&first_free, old - timers, __ATOMIC_RELAXED);
}

static int start(int thread, int signal, uint64_t first, uint64_t interval,
                 struct cpu_timer **timer)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal, ._sigev_un._tid = thread};
    int id;
    const long result = OS_CALL(SYS_timer_create, clock_of_thread(thread), &event, &id);
    struct cpu_timer *kept = result == 0 ? keep(id) : NULL;
    if (!kept)
        return result ? (int)-result : EAGAIN;
    __atomic_store_n(timer, kept, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_on, __ATOMIC_SEQ_CST))
        return arm(id, first, interval);
    cpu_timer_stop(timer); /* cpu_timer_end may have passed its place meanwhile */
    return 0;
}

static void on_watch(int number)
{
    (void)number;
    cpu_timer_reclaim_signal();
}

static bool is_function(const void *disposition)
{
    return disposition != SIG_DFL && disposition != SIG_IGN && disposition != SIG_ERR;
}

static void start_watch(void)
{
    void *present = os_signal_handler(WATCH_SIGNAL);
    if ((present == on_watch || !is_function(present)) &&
        os_handle_signal(WATCH_SIGNAL, on_watch, OS_DEFERRABLE_SIGNALS))
        start(thread_id(), WATCH_SIGNAL, WATCH_PERIOD, WATCH_PERIOD, &watch);
}

int cpu_timer_start(int thread, struct cpu_timer **timer)
{
    if (!__atomic_load_n(&is_on, __ATOMIC_SEQ_CST))
        return 0;
    if (thread_is_programs_only() && !watch && thread == thread_id())
        start_watch();
    const bool is_borrowed =
        thread_id_offset && thread_self.holds_load_lock && thread == thread_id();
    return start(thread, sample_signal, is_borrowed ? AFTER_ATTACH : NEXT_TICK,
                 period > tick ? period : EVERY_TICK, timer);
}

/* Gaps are random, so that samples do not fall in step with a loop of the program's. A timer fires
 * half a tick late on average. */
static uint64_t next_gap(uint64_t spent)
{
    return spent < YOUNG_PERIODS * period
               ? NEXT_TICK
               : (period - tick) / 2 + NEXT_TICK + key_mix(0, spent) % period;
}

static void pass_on(int number, siginfo_t *info, ucontext_t *context)
{
    handler *libcs = __atomic_load_n(&libcs_handler, __ATOMIC_ACQUIRE);
    /* A cancellation does not return, and the thread's cleanup must run with its own mask. */
    if (libcs && number == CPU_TIMER_CANCEL_SIGNAL)
        os_restore_signals(*(const uint64_t *)&context->uc_sigmask | 1UL << (number - 1));
    if (libcs)
        libcs(number, info, context);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    const bool is_from_file = info->si_code == POLL_IN && listener;
    if (info->si_code != SI_TIMER && !is_from_file) {
        pass_on(number, info, context);
        return;
    }
    /* Go without cgo replaces the thread's TLS, and only later this handler. */
    if (!os_thread_pointer())
        return;
    int saved = errno;
    bool was_busy = thread_enter(), was_hurried = thread_self.may_not_wait;
    thread_self.may_not_wait = true;
    if (is_from_file) {
        listener(context, was_busy);
    } else {
        const uint64_t spent = sampler(context, was_busy);
        if (period > tick && __atomic_load_n(&is_on, __ATOMIC_RELAXED))
            arm(info->si_timerid, next_gap(spent), period);
    }
    thread_self.may_not_wait = was_hurried;
    thread_leave(was_busy);
    errno = saved;
}

/* Other signals wait during a sample, since their handlers might never return to it. */
static bool claim_signal(void)
{
    void *present = os_signal_handler(sample_signal);
    if (present == on_signal || present == SIG_ERR)
        return present == on_signal;
    __atomic_store_n(&libcs_handler, is_function(present) ? present : NULL, __ATOMIC_RELEASE);
    return os_handle_signal(sample_signal, on_signal, OS_DEFERRABLE_SIGNALS);
}

bool cpu_timer_listen(cpu_timer_listener *new_listener)
{
    listener = new_listener;
    sample_signal = CPU_TIMER_SETUID_SIGNAL;
    return OS_MAY_CALL(SYS_rt_sigreturn, 0) && claim_signal();
}

void cpu_timer_reclaim_signal(void)
{
    if (__atomic_load_n(&is_on, __ATOMIC_RELAXED) &&
        (sample_signal == CPU_TIMER_CANCEL_SIGNAL || !thread_is_programs_only())) {
        claim_signal();
        cpu_timer_stop(&watch);
    }
}

bool cpu_timer_begin(enum cpu_timer_signal signal, uint64_t new_period,
                     cpu_timer_sampler *new_sampler)
{
    tick = os_tick_length();
    period = new_period;
    sampler = new_sampler;
    sample_signal = (int)signal;
    if (!OS_MAY_CALL(SYS_rt_sigreturn, 0) || !claim_signal())
        return false;
    __atomic_store_n(&is_on, true, __ATOMIC_SEQ_CST);
    return true;
}

/* The handlers stay, since a signal may be on its way. */
void cpu_timer_end(void)
{
    __atomic_store_n(&is_on, false, __ATOMIC_SEQ_CST);
    cpu_timer_stop(&watch);
    for (uint32_t i = __atomic_load_n(&timers_used, __ATOMIC_SEQ_CST); i-- > 0;)
        cpu_timer_stop(&(struct cpu_timer *){&timers[i]});
}

void cpu_timer_discard_signals(void)
{
    for (int number = CPU_TIMER_CANCEL_SIGNAL; number <= CPU_TIMER_SETUID_SIGNAL; number++) {
        const uint64_t set = 1UL << (number - 1);
        siginfo_t info;
        if (OS_CALL(SYS_rt_sigtimedwait, &set, &info, &(struct timespec){0}, sizeof set) ==
                number &&
            info.si_code != SI_TIMER)
            OS_CALL(SYS_rt_tgsigqueueinfo, os_pid(), thread_id(), number, &info);
    }
}

void cpu_timer_forget(void)
{
    watch = NULL;
    for (first_free = 0; timers_used; timers_used--)
        timers[timers_used - 1].id = 0;
}
