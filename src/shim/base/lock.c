#include "shim/base/lock.h"

#include "common/proc_text.h"
#include "common/units.h"

struct lock lock_tables = {.bit = 2, .patience = 2, .is_held_awake = true};
struct lock lock_dump = {.bit = 4, .patience = 10};
struct lock lock_dump_thread = {.bit = 8, .patience = 20};
struct lock lock_timed_threads = {.bit = 16, .patience = 2};
struct lock lock_time_session = {.bit = 32, .patience = 10};

__thread int32_t lock_deputy __attribute__((tls_model("initial-exec")));

enum { LEAST_BACKOFF = 16, MOST_BACKOFF = 1024, WAITS_PER_SECOND = 100, WAITS_PER_LOOK = 5 };

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* A holder that only waits for a processor or for a page is not asleep, and will go on. */
static __attribute__((noinline)) bool is_holder_asleep(const struct lock *lock)
{
    char path[40], stat[64];
    emit_string(path, sizeof path, "/proc/self/task/%d/stat",
                __atomic_load_n(&lock->holder, __ATOMIC_RELAXED));
    os_read_file(path, stat, sizeof stat);
    return *proc_text_stat_field(stat, PROC_STAT_STATE) == 'S';
}

static bool is_hopeless(const struct lock *lock, int idle_waits)
{
    return idle_waits >= lock->patience * WAITS_PER_SECOND ||
           (lock->is_held_awake && idle_waits % WAITS_PER_LOOK == 0 && is_holder_asleep(lock));
}

bool lock_wait(struct lock *lock)
{
    if (thread_self.may_not_wait)
        return false;
    /* Taking the lock at its first free moment would move the tables between the processors' caches
     * at every sample. */
    for (int spins = LEAST_BACKOFF; spins <= MOST_BACKOFF; spins *= 2) {
        for (int i = 0; i < spins; i++)
            relax();
        if (__atomic_load_n(&lock->state, __ATOMIC_RELAXED) == LOCK_FREE &&
            thread_claim(&lock->state))
            return true;
    }
    /* Waits are counted, not timed, so that stopping the whole process uses up only one. */
    int idle_waits = 0;
    for (;;) {
        /* Left set on success too: others may still be asleep. */
        __atomic_store_n(&lock->has_sleepers, true, __ATOMIC_SEQ_CST);
        if (thread_claim(&lock->state))
            return true;
        uint32_t progress = __atomic_load_n(&lock->progress, __ATOMIC_RELAXED);
        if (__atomic_load_n(&lock->stuck_at, __ATOMIC_RELAXED) == progress + 1)
            return false;
        bool woken = os_wait(&lock->state, LOCK_HELD, NANOSECONDS_PER_SECOND / WAITS_PER_SECOND);
        if (progress != __atomic_load_n(&lock->progress, __ATOMIC_RELAXED))
            idle_waits = 0;
        else if (!woken && is_hopeless(lock, ++idle_waits))
            __atomic_store_n(&lock->stuck_at, progress + 1, __ATOMIC_RELAXED);
    }
}

void lock_tell_holder(void)
{
    if (lock_is_mine(&lock_tables))
        __atomic_store_n(&lock_tables.holder, lock_deputy ?: thread_self.id, __ATOMIC_RELAXED);
}

static __thread bool is_in_handler __attribute__((tls_model("initial-exec")));

bool lock_is_order_excused(void)
{
    return thread_self.may_not_wait || is_in_handler;
}

void lock_note_reentry(void)
{
    if (INVARIANTS_ARE_CHECKED && thread_self.locks_held)
        is_in_handler = true;
}

void lock_wake(struct lock *lock)
{
    __atomic_store_n(&lock->has_sleepers, false, __ATOMIC_SEQ_CST);
    os_wake(&lock->state);
}

void lock_abandon_if_mine(struct lock *lock)
{
    lock_note_reentry();
    if (lock_is_mine(lock))
        __atomic_store_n(&lock->stuck_at, __atomic_load_n(&lock->progress, __ATOMIC_RELAXED) + 1,
                         __ATOMIC_RELAXED);
}

bool lock_reset_after_fork(struct lock *lock)
{
    if (lock_is_mine(lock) || lock->state == LOCK_FREE)
        return false;
    lock->state = LOCK_FREE;
    return true;
}
