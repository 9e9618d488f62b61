#include "shim/output/dump_thread.h"

#include "common/proc_text.h"
#include "common/units.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/output/dump.h"
#include "shim/output/triggers.h"

#include <errno.h>
#include <sys/prctl.h>

/* Every signal but libc's own two, which carry setuid and cancellation to each thread. */
#define PROGRAM_SIGNALS (~(3UL << 31))

enum { NONE, CHANGING, RUNNING };

static uint32_t state, wakeups;
static bool must_stop, has_complained;
static int handled_signal, kernel_id;
static pthread_t thread;
static uint64_t program_mask;

/* libc calls exit when this count of threads reaches 0. Leaving ours out of it keeps us from
 * holding up a program whose last thread ends with pthread_exit. Before glibc 2.34 it is hidden. */
static unsigned *libc_thread_count;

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
    struct sigaction before,
        action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (!number || sigaction(number, NULL, &before) != 0 || before.sa_handler == on_signal)
        return;
    if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN)
        log_warning("the program handles signal %d itself; choose another HEAPPROFILESIGNAL",
                    number);
    else if (sigaction(number, &action, NULL) == 0)
        handled_signal = number;
}

void dump_thread_check_signal(void)
{
    struct sigaction now;
    if (handled_signal && sigaction(handled_signal, NULL, &now) == 0 &&
        now.sa_handler != on_signal && now.sa_handler != SIG_DFL)
        log_warning("the program took over signal %d; choose another HEAPPROFILESIGNAL",
                    handled_signal);
}

/* The main thread stays a zombie until the process ends, so it counts. */
static bool is_last_thread(void)
{
    char stat[512];
    os_read_file("/proc/self/stat", stat, sizeof stat);
    return *proc_text_stat_field(stat, PROC_STAT_STATE) == 'Z' &&
           proc_text_stat_number(stat, PROC_STAT_THREADS) == 2;
}

static void *serve(void *unused)
{
    thread_enter();
    __atomic_store_n(&kernel_id, thread_id(), __ATOMIC_RELAXED);
    OS_CALL(SYS_prctl, PR_SET_NAME, "heapsamp");
    for (;;) {
        uint32_t seen = __atomic_load_n(&wakeups, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&must_stop, __ATOMIC_SEQ_CST))
            return unused;
        uint64_t now = os_now(), due = triggers_next_due();
        if (due <= now) {
            dump_due(true);
        } else if (libc_thread_count) {
            os_wait(&wakeups, seen, due == UINT64_MAX ? 0 : due - now);
        } else {
            uint64_t longest = NANOSECONDS_PER_SECOND;
            os_wait(&wakeups, seen, due - now < longest ? due - now : longest);
            if (is_last_thread())
                break;
        }
    }
    os_restore_signals(program_mask); /* the program's exit handlers will run on this thread */
    return unused;
}

static bool change_state(uint32_t from)
{
    return __atomic_compare_exchange_n(&state, &from, CHANGING, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

void dump_thread_start(void)
{
    if (!run.is_active || (!run.options[OPTION_SIGNAL] && !run.options[OPTION_TIME_INTERVAL]) ||
        !change_state(NONE))
        return;
    bool was_busy = thread_enter();
    int saved = errno;
    libc_thread_count = elf_object_function(&next.libc, "__nptl_nthreads");
    __atomic_store_n(&must_stop, false, __ATOMIC_SEQ_CST);
    program_mask = os_block_signals(PROGRAM_SIGNALS);
    int error = pthread_create(&thread, NULL, serve, NULL);
    os_restore_signals(program_mask);

    if (!error && libc_thread_count)
        __atomic_fetch_sub(libc_thread_count, 1, __ATOMIC_SEQ_CST);
    if (error && !has_complained)
        log_warning("cannot start a thread: %s; the timer and the signal will work only while the "
                    "program allocates",
                    os_error_text(error));
    has_complained |= error != 0;
    dump_set_unattended(error);
    errno = saved;
    thread_leave(was_busy);
    __atomic_store_n(&state, error ? NONE : RUNNING, __ATOMIC_RELEASE);
}

/* pthread_join returns while the kernel is still taking the thread apart. */
static void wait_until_gone(void)
{
    uint32_t never = 0;
    bool is_gone = false;
    for (int i = 0; i < 10000 && !is_gone; i++) {
        is_gone = OS_CALL(SYS_tgkill, run.record.pid, kernel_id, 0) != 0;
        os_wait(&never, 0, 100000);
    }
}

bool dump_thread_stop(void)
{
    /* When busy, we may be in a signal handler and hold a lock that the thread is waiting for. */
    if (thread_self.busy || __atomic_load_n(&state, __ATOMIC_RELAXED) != RUNNING ||
        os_pid() != run.record.pid || !change_state(RUNNING))
        return false;
    bool was_busy = thread_enter();
    int saved = errno, cancel_state;
    if (libc_thread_count)
        __atomic_fetch_add(libc_thread_count, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&must_stop, true, __ATOMIC_SEQ_CST);
    wake();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_join(thread, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    wait_until_gone();
    errno = saved;
    thread_leave(was_busy);
    __atomic_store_n(&state, NONE, __ATOMIC_RELEASE);
    return true;
}

void dump_thread_forget(void)
{
    state = NONE;
    dump_set_unattended(true);
}
