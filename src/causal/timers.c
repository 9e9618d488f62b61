#include "causal/timers.h"

#include "causal/region.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <signal.h>
#include <string.h>

enum {
    /* The kernel looks at CPU timers once a tick, so any short time means the next tick. */
    FIRST_EXPIRY = 20000,
    INTERVAL = 100000,
    MOST_TIMERS = 16384,
    NAP = 10000000,
    MOST_NAPS = 100,
};

static int timers[MOST_TIMERS]; /* The kernel's id plus 1, or 0 if free. */
static bool have_ended;
static unsigned handlers_running;

static int *keep(int id)
{
    for (unsigned i = 0; i < MOST_TIMERS; i++) {
        int *timer = &timers[((unsigned)id + i) % MOST_TIMERS], unused = 0;
        if (__atomic_compare_exchange_n(timer, &unused, id + 1, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            return timer;
    }
    OS_CALL(SYS_timer_delete, id);
    return NULL;
}

int *timers_start(void *tag)
{
    if (__atomic_load_n(&have_ended, __ATOMIC_SEQ_CST))
        return NULL;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = TIMERS_SIGNAL,
                             .sigev_value.sival_ptr = tag};
    event._sigev_un._tid = thread_id();
    struct itimerspec times = {.it_value.tv_nsec = FIRST_EXPIRY, .it_interval.tv_nsec = INTERVAL};
    int id = 0;
    int *timer =
        OS_CALL(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &id) == 0 ? keep(id) : NULL;
    /* timers_end_all may have passed this timer's place meanwhile. */
    if (__atomic_load_n(&have_ended, __ATOMIC_SEQ_CST))
        timers_end(timer);
    else if (!timer || OS_CALL(SYS_timer_settime, id, 0, &times) != 0)
        CAUSAL_ADD(region->failed_timers, 1);
    return timer;
}

void timers_end(int *timer)
{
    int kept = timer ? __atomic_exchange_n(timer, 0, __ATOMIC_SEQ_CST) : 0;
    if (kept)
        OS_CALL(SYS_timer_delete, kept - 1);
}

void timers_enter_handler(void)
{
    __atomic_fetch_add(&handlers_running, 1, __ATOMIC_SEQ_CST);
}

void timers_leave_handler(void)
{
    __atomic_fetch_sub(&handlers_running, 1, __ATOMIC_SEQ_CST);
}

void timers_end_all(void)
{
    if (__atomic_exchange_n(&have_ended, true, __ATOMIC_SEQ_CST))
        return;
    CAUSAL_ADD(region->confined_processes, 1);
    for (int *timer = timers; timer < timers + MOST_TIMERS; timer++)
        timers_end(timer);
    /* The first nap is for a signal on its way, and the last for a handler's return. */
    for (int naps = 0, quiet = 0; quiet < 2 && naps < MOST_NAPS; naps++) {
        OS_CALL(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP});
        quiet = __atomic_load_n(&handlers_running, __ATOMIC_SEQ_CST) ? 0 : quiet + 1;
    }
}

void timers_reset_after_fork(void)
{
    memset(timers, 0, sizeof timers);
    handlers_running = 0;
}
