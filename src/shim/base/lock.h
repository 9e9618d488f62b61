/* The shim's locks. A thread that needs several takes them from the highest bit to the lowest,
 * which is the reverse of the order in which they are declared below.
 *
 * None can hang the program: acquiring fails if this thread already holds the lock (we are in a
 * signal handler), or if its holder has stopped (suspended by a collector, or gone by longjmp).
 * None is taken around fork; the child resets them and repairs the tables. */
#pragma once

#include "shim/base/debug/invariant.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"

enum { LOCK_FREE, LOCK_HELD };

struct lock {
    uint32_t state;
    uint32_t has_sleepers;
    uint32_t progress;  /* moves while the lock is in use */
    uint32_t stuck_at;  /* 1 + the progress at which a waiter gave up */
    int32_t holder;     /* the id of its latest holder, or 0 if unknown */
    uint8_t bit;        /* in thread_self.locks_held */
    uint8_t patience;   /* seconds without progress */
    bool is_held_awake; /* its holder never sleeps, unless a signal handler has paused it */
} __attribute__((aligned(64)));

extern struct lock lock_tables;        /* samples, sites, modules, totals and the live profile */
extern struct lock lock_dump;          /* writing snapshots, and starting and stopping */
extern struct lock lock_dump_thread;   /* starting and ending that thread */
extern struct lock lock_timed_threads; /* the list of threads whose time is recorded */
extern struct lock lock_time_session;  /* starting, writing and stopping a time profile */

/* The id of the thread that acts for this one while it sleeps (private_files.h), or 0. */
extern __thread int32_t lock_deputy __attribute__((tls_model("initial-exec")));

/* Call it when that has changed, so that the sleeping thread is not taken to be stuck. */
void lock_tell_holder(void);

/* For the debug build. A signal handler finds whatever locks its thread held, and one that may not
 * wait cannot deadlock. */
bool lock_is_order_excused(void);

/* Call it where the program enters the shim to end it. If locks are held, that is in a handler. */
void lock_note_reentry(void);

bool lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

static inline bool lock_is_mine(const struct lock *lock)
{
    return thread_self.locks_held & lock->bit;
}

/* Tells waiters that the holder is still at work. */
static inline void lock_show_progress(struct lock *lock)
{
    __atomic_store_n(&lock->progress, __atomic_load_n(&lock->progress, __ATOMIC_RELAXED) + 1,
                     __ATOMIC_RELAXED);
}

static inline bool lock_seems_free(const struct lock *lock)
{
    return __atomic_load_n(&lock->state, __ATOMIC_RELAXED) == LOCK_FREE;
}

static inline bool lock_acquire(struct lock *lock)
{
    if (lock_is_mine(lock))
        return false;
    INVARIANT(!(thread_self.locks_held & (lock->bit - 1)) || lock_is_order_excused());
    thread_self.locks_held |= lock->bit;
    if (!thread_claim(&lock->state) && !lock_wait(lock)) {
        thread_self.locks_held &= (uint8_t)~lock->bit;
        return false;
    }
    __atomic_store_n(&lock->holder, lock_deputy ?: thread_self.id, __ATOMIC_RELAXED);
    lock_show_progress(lock);
    return true;
}

static inline void lock_release(struct lock *lock)
{
    INVARIANT(lock_is_mine(lock) && !lock_seems_free(lock));
    /* A fence here would cost a tenth of a sample. Without it a sleeper may be missed, which its
     * short timeout makes up for. */
    __atomic_store_n(&lock->state, LOCK_FREE, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__atomic_load_n(&lock->has_sleepers, __ATOMIC_RELAXED))
        lock_wake(lock);
    thread_self.locks_held &= (uint8_t)~lock->bit;
}

/* For a signal handler that will not return: spares the other threads their wait. */
void lock_abandon_if_mine(struct lock *lock);

/* In a forked child: frees the lock if a thread that is now gone held it, and says so. */
bool lock_reset_after_fork(struct lock *lock);
