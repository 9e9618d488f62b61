#include "causal/delays.h"

#include "causal/points.h"
#include "shim/base/os.h"

enum {
    /* Smaller differences are carried over, or threads would fight for the total's cache line. */
    GRAIN = 1000,
    /* A sleep can overshoot by about this much, so the end of a pause is spent spinning. */
    SPIN = 200000,
    /* The experiment may end during a pause. */
    LONGEST_SLEEP = 5000000,
};

static int64_t smaller(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static int64_t owed(int64_t *served)
{
    int64_t forgiven = (int64_t)CAUSAL_LOAD(region->forgiven);
    if (*served < forgiven)
        *served = forgiven;
    return (int64_t)CAUSAL_LOAD(region->delay) - *served;
}

void delays_credit(int64_t *served, int64_t saved)
{
    if (!saved)
        return;
    owed(served);
    *served += saved;
    /* Threads that run the line side by side need not pause for one another. */
    uint64_t total = CAUSAL_LOAD(region->delay);
    while (*served - (int64_t)total >= GRAIN &&
           !__atomic_compare_exchange_n(&region->delay, &total, *served, true, __ATOMIC_RELEASE,
                                        __ATOMIC_ACQUIRE))
        continue;
}

void delays_excuse(int64_t *served, uint64_t waited)
{
    int64_t excused = smaller(owed(served), (int64_t)waited);
    if (excused > 0) {
        *served += excused;
        points_note_delay((uint64_t)excused);
    }
}

bool delays_settle(int64_t *served)
{
    int64_t debt = owed(served), paused = 0;
    if (debt < GRAIN)
        return false;
    for (uint64_t then = os_now(); debt > 0; debt = owed(served)) {
        bool sleeps = debt > SPIN;
        if (sleeps) {
            struct timespec nap = {.tv_nsec = smaller(debt - SPIN, LONGEST_SLEEP)};
            OS_CALL(SYS_nanosleep, &nap);
        }
        uint64_t now = os_now();
        /* A late waking is the pause's doing, so it is set against the next delays. */
        int64_t paid = smaller((int64_t)(now - then), owed(served) + (sleeps ? LONGEST_SLEEP : 0));
        if (paid > 0) {
            *served += paid;
            paused += paid;
            points_note_delay((uint64_t)paid);
        }
        then = now;
    }
    CAUSAL_ADD(region->paused, (uint64_t)paused);
    return true;
}
