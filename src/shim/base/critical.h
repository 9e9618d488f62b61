/* A critical section: a lock, held with signals blocked, the thread busy and errno kept. A signal
 * handler could pause the thread, leave by longjmp or end the program, and whoever then wanted the
 * lock would find its data half changed. */
#pragma once

#include "shim/base/lock.h"

#include <errno.h>

struct critical_section {
    struct lock *lock; /* NULL if it could not be acquired */
    uint64_t mask;
    int saved_errno;
    bool was_busy;
};

/* Call critical_end afterwards, whether or not it got the lock. */
static inline struct critical_section critical_begin(struct lock *lock)
{
    struct critical_section section = {.mask = os_block_signals(OS_DEFERRABLE_SIGNALS)};
    section.saved_errno = errno;
    section.was_busy = thread_enter();
    section.lock = lock_acquire(lock) ? lock : NULL;
    return section;
}

static inline void critical_end(const struct critical_section *section)
{
    if (section->lock)
        lock_release(section->lock);
    errno = section->saved_errno;
    thread_leave(section->was_busy);
    os_restore_signals(section->mask);
}

/* Returns whether it got the lock. Call critical_end only then. */
static inline bool critical_try(struct critical_section *section, struct lock *lock)
{
    *section = critical_begin(lock);
    if (!section->lock)
        critical_end(section);
    return section->lock;
}
