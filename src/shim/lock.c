#include "shim/lock.h"

#include "common/units.h"

struct lock lock_tables = {.bit = 1, .patience = 20};
struct lock lock_dump = {.bit = 2, .patience = 100};

enum { SPINS = 100 };

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

bool lock_wait(struct lock *lock)
{
    for (int i = 0; i < SPINS; i++) {
        if (__atomic_load_n(&lock->state, __ATOMIC_RELAXED) == LOCK_FREE && lock_try(lock))
            return true;
        relax();
    }
    /* Waits are counted, not timed, so that stopping the whole process uses up only one. */
    int idle_waits = 0;
    while (__atomic_exchange_n(&lock->state, LOCK_CONTENDED, __ATOMIC_ACQUIRE) != LOCK_FREE) {
        uint32_t progress = __atomic_load_n(&lock->progress, __ATOMIC_RELAXED);
        if (__atomic_load_n(&lock->stuck_at, __ATOMIC_RELAXED) == progress + 1)
            return false;
        bool woken = os_wait(&lock->state, LOCK_CONTENDED, NANOSECONDS_PER_SECOND / 10);
        if (progress != __atomic_load_n(&lock->progress, __ATOMIC_RELAXED))
            idle_waits = 0;
        else if (!woken && ++idle_waits >= lock->patience)
            __atomic_store_n(&lock->stuck_at, progress + 1, __ATOMIC_RELAXED);
    }
    return true;
}

bool lock_reset_after_fork(struct lock *lock)
{
    if (lock_is_mine(lock) || lock->state == LOCK_FREE)
        return false;
    lock->state = LOCK_FREE;
    return true;
}
