#include "shim/output/dump_thread.h"

#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/raw_thread.h"
#include "shim/base/run.h"
#include "shim/loader/modules.h"
#include "shim/output/dump.h"
#include "shim/output/triggers.h"

#include <sys/prctl.h>

static struct raw_thread thread;
static uint32_t wakeups;
static bool must_stop;
static int handled_signal;

/* Under lock_dump_thread. */
static bool is_wanted, has_complained;
static unsigned pauses;

static void wake(void)
{
    __atomic_fetch_add(&wakeups, 1, __ATOMIC_SEQ_CST);
    os_wake(&wakeups);
}

static void on_signal(int number)
{
    (void)number;
    triggers_request();
    wake();
}

void dump_thread_handle_signal(void)
{
    int number = (int)run.options[OPTION_SIGNAL];
    void *before = number ? os_signal_handler(number) : (void *)SIG_ERR;
    if (before == SIG_ERR || before == on_signal)
        return;
    if (before != SIG_DFL && before != SIG_IGN)
        log_warning("the program handles signal %d itself; choose another HEAPPROFILESIGNAL",
                    number);
    else if (os_handle_signal(number, on_signal, 0))
        handled_signal = number;
}

void dump_thread_check_signal(void)
{
    void *now = handled_signal ? os_signal_handler(handled_signal) : (void *)SIG_ERR;
    if (now != SIG_ERR && now != on_signal && now != SIG_DFL)
        log_warning("the program took over signal %d; choose another HEAPPROFILESIGNAL",
                    handled_signal);
}

static void serve(void *unused)
{
    (void)unused;
    OS_CALL(SYS_prctl, PR_SET_NAME, "heapsamp");
    for (;;) {
        uint32_t seen = __atomic_load_n(&wakeups, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&must_stop, __ATOMIC_SEQ_CST))
            return;
        uint64_t now = os_now(), due = triggers_next_due();
        if (due <= now)
            dump_due(true);
        else
            os_wait(&wakeups, seen, due == UINT64_MAX ? 0 : due - now);
    }
}

static void launch(void)
{
    modules_find_program(); /* it may need the loader's lock, which the thread cannot take */
    __atomic_store_n(&must_stop, false, __ATOMIC_SEQ_CST);
    int error = raw_thread_start(&thread, serve, NULL, RAW_THREAD_ZEROED_TLS);
    if (error && !has_complained)
        log_warning("cannot start a thread: %s; the timer and the signal will work only while the "
                    "program allocates",
                    os_error_text(error));
    has_complained |= error != 0;
    dump_set_unattended(error);
}

enum change { START, STOP, PAUSE, RESUME };

/* A caller that holds a lock is in a signal handler, and the dump thread may be waiting for that
 * lock. A vfork child shares our memory, but has no dump thread. */
static bool apply(enum change change)
{
    if (thread_self.locks_held || (change != RESUME && os_pid() != run.record.pid))
        return false;
    bool was_busy = thread_enter();
    uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    bool is_locked = lock_acquire(&lock_dump_thread);
    if (is_locked) {
        is_wanted = change == START || (is_wanted && change != STOP);
        pauses += (unsigned)(change == PAUSE) - (change == RESUME && pauses);
        if (is_wanted && !pauses && !raw_thread_is_running(&thread)) {
            launch();
        } else if ((!is_wanted || pauses) && raw_thread_is_running(&thread)) {
            __atomic_store_n(&must_stop, true, __ATOMIC_SEQ_CST);
            wake();
            raw_thread_join(&thread, 0);
        }
        lock_release(&lock_dump_thread);
    }
    os_restore_signals(mask);
    thread_leave(was_busy);
    return is_locked;
}

static bool has_triggers(void)
{
    return run.options[OPTION_SIGNAL] || run.options[OPTION_TIME_INTERVAL];
}

void dump_thread_start(void)
{
    if (run.is_active && has_triggers())
        apply(START);
}

void dump_thread_stop(void)
{
    if (has_triggers())
        apply(STOP);
}

bool dump_thread_pause(void)
{
    return has_triggers() && apply(PAUSE);
}

void dump_thread_resume(void)
{
    apply(RESUME);
}

void dump_thread_forget(void)
{
    lock_reset_after_fork(&lock_dump_thread);
    thread.running = pauses = 0;
    is_wanted = false;
    dump_set_unattended(true);
}
