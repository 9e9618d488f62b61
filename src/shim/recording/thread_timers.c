#include "shim/recording/thread_timers.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/os.h"

/* More than this would be too much to charge to a thread's first sample. */
enum { MOST_UNTIMED_CPU = 100000000 };

/* A sample would overflow a stack that is nearly full, so it never runs on the thread's own. */
static void start_timer(struct timed_thread *thread, bool has_signal_stack)
{
    static const struct time_table *complained_of;
    const int error = has_signal_stack ? cpu_timer_start(thread->id, &thread->timer) : 0;
    if ((has_signal_stack && !error) || complained_of == accounts_table)
        return;
    complained_of = accounts_table;
    if (error)
        log_warning("cannot make a CPU timer: %s; threads without one get no stacks",
                    os_error_text(error));
    else
        log_warning("some threads get no stacks, since ulimit -v or -d or a sandbox keeps heapsamp "
                    "from lending them a signal stack");
}

static void start_thread(struct timed_thread *thread)
{
    if (!thread || !accounts_table)
        return;
    accounts_open(thread);
    if (!thread_id_offset && !thread->is_adopted)
        start_timer(thread, thread->has_signal_stack);
}

void thread_timers_start_self(uintptr_t sp)
{
    if (!accounts_table)
        return;
    if (!timed_threads_self())
        thread_timers_adopt(thread_id());
    struct timed_thread *thread = timed_threads_self();
    if (!thread || thread->timer)
        return;
    if (timed_threads_cpu(0) - thread->account.cpu_charged > MOST_UNTIMED_CPU)
        accounts_settle(accounts_table, thread);
    start_timer(thread, signal_stack_top(&thread->signal_stack, sp) ||
                            signal_stack_give(&thread->signal_stack));
}

void thread_timers_adopt(int id)
{
    start_thread(timed_threads_adopt(id));
}

void thread_timers_remove(struct timed_thread *thread)
{
    cpu_timer_stop(&thread->timer);
    if (accounts_table)
        accounts_settle(accounts_table, thread);
    timed_threads_remove(thread);
}

void thread_timers_add_self(uintptr_t routine)
{
    struct timed_thread *known = timed_threads_self();
    if (known && known->is_adopted)
        thread_timers_remove(known);
    if (!known || !known->id)
        start_thread(timed_threads_add_self(routine));
    if (thread_id_offset)
        thread_timers_start_self((uintptr_t)__builtin_frame_address(0));
}

/* A thread that an attach has borrowed may not sleep, but it can let the lock's holder run. */
static bool lock_threads(void)
{
    enum { MOST_YIELDS = 2000 };
    for (int yields = 0; !lock_acquire(&lock_timed_threads); yields++) {
        if (!thread_self.may_not_wait || yields == MOST_YIELDS)
            return false;
        OS_CALL(SYS_sched_yield);
    }
    return true;
}

bool thread_timers_start(struct time_table *table, uint64_t period, struct time_filter filter,
                         cpu_timer_sampler *sampler)
{
    bool is_locked = lock_threads();
    bool has_begun = is_locked && cpu_timer_begin(CPU_TIMER_SETUID_SIGNAL, period, sampler);
    if (has_begun) {
        accounts_begin(table, filter);
        struct timed_thread *thread;
        for (uint32_t place = 0; (thread = timed_threads_next(&place));)
            start_thread(thread);
        if (thread_id_offset)
            timed_threads_for_unknown(thread_timers_adopt);
    }
    if (is_locked)
        lock_release(&lock_timed_threads);
    return has_begun;
}

bool thread_timers_stop(bool has_wall)
{
    /* Even if a thread is stuck with the lock, the timers must stop and the file be written. */
    bool is_locked = lock_threads();
    struct timed_thread *thread;
    for (uint32_t place = 0; (thread = timed_threads_next(&place));)
        cpu_timer_stop(&thread->timer);
    cpu_timer_end();
    bool is_unused = accounts_end(has_wall) && is_locked;
    /* Under attach a living thread's record stays, since it owns the thread's signal stack. */
    for (uint32_t place = 0; is_unused && (thread = timed_threads_next(&place));)
        if (thread->is_adopted && (!thread_id_offset || !timed_threads_cpu(thread->id)))
            timed_threads_remove(thread);
    if (is_locked)
        lock_release(&lock_timed_threads);
    return is_unused;
}

void thread_timers_settle(void)
{
    if (!lock_acquire(&lock_timed_threads))
        return;
    struct timed_thread *thread;
    for (uint32_t place = 0; (thread = timed_threads_next(&place));)
        accounts_settle(accounts_table, thread);
    lock_release(&lock_timed_threads);
}
