#include "shim/output/exit_wait.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"

#define LONGEST_WAIT (60 * NANOSECONDS_PER_SECOND)
#define STEP (NANOSECONDS_PER_SECOND / 10)

/* After the scan, the first thread still has a snapshot to write and its output to flush. */
enum { STEPS_AFTER_SCAN = 20, SPARE_HANDLERS = 4 };

int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

static int32_t first_thread;
static uint64_t deadline; /* or 0 while nobody waits */
static uint64_t earlier_signals;

bool exit_wait_claim_exit(void)
{
    int32_t first = 0;
    if (__atomic_compare_exchange_n(&first_thread, &first, thread_id(), false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE) ||
        first == thread_id())
        return true;
    for (int steps = 0;
         steps<STEPS_AFTER_SCAN; steps += os_now()> __atomic_load_n(&deadline, __ATOMIC_RELAXED))
        os_wait(&(uint32_t){0}, 0, STEP);
    return false;
}

static void hold_later_thread(void *unused)
{
    (void)unused;
    if (__atomic_load_n(&first_thread, __ATOMIC_ACQUIRE))
        exit_wait_claim_exit();
}

/* Each handler runs once, so a second call of exit would find none left and end the process at
 * once. */
void exit_wait_construct(void)
{
    for (int i = 0; i < SPARE_HANDLERS; i++)
        __cxa_atexit(hold_later_thread, NULL, NULL);
}

static uint64_t pending_signals(void)
{
    uint64_t pending = 0;
    OS_CALL(SYS_rt_sigpending, &pending, OS_SIGNAL_SET_SIZE);
    return pending;
}

void exit_wait_begin(void)
{
    earlier_signals = pending_signals();
    __atomic_store_n(&deadline, os_now() + LONGEST_WAIT, __ATOMIC_RELAXED);
}

bool exit_wait_must_end(void)
{
    const uint64_t requests =
        os_signal_bit(SIGINT) | os_signal_bit(SIGTERM) | os_signal_bit(SIGQUIT);
    return os_now() > deadline || pending_signals() & ~earlier_signals & requests;
}

void exit_wait_end(bool is_exiting)
{
    /* glibc's own two must be answered, or another thread would wait for ever in setuid. */
    const uint64_t late =
        pending_signals() & ~earlier_signals & ~(os_signal_bit(32) | os_signal_bit(33));
    const struct timespec no_wait = {0, 0};
    while (is_exiting && late &&
           OS_CALL(SYS_rt_sigtimedwait, &late, NULL, &no_wait, OS_SIGNAL_SET_SIZE) > 0)
        continue;
    __atomic_store_n(&deadline, 0, __ATOMIC_RELAXED);
}

void exit_wait_forget(void)
{
    first_thread = 0;
    deadline = 0;
}
