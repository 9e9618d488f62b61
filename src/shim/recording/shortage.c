#include "shim/recording/shortage.h"

#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/run.h"
#include "shim/heap/blocks.h"
#include "shim/heap/sites.h"
#include "shim/output/dump.h"
#include "shim/reach/tracking.h"
#include "shim/recording/lifecycle.h"
#include "shim/recording/time_session.h"

#define WHY "the program is at its limit on memory (ulimit -v or -d)"

/* An allocator asks the kernel for more than the block. */
enum { ALLOCATORS_STEP = 256 << 10, WAIT_TIME = 10000000, MOST_WAITS = 200 };

bool shortage_would_fit(size_t size)
{
    void *trial = os_reserve(size, -1);
    if (trial)
        os_release(trial, size);
    return trial;
}

static void release_tables(void)
{
    struct critical_section section;
    if (!critical_try(&section, &lock_dump))
        return;
    if (!run.is_active && lock_acquire(&lock_tables)) {
        blocks_release();
        sites_release();
        lock_release(&lock_tables);
        lifecycle_detach();
    }
    critical_end(&section);
}

static void end_recording(void)
{
    time_session_give_up(WHY);
    if (lifecycle_mode() == LIFECYCLE_READY)
        return;
    dump_snapshot(RECORD_BY_API, "Short of memory");
    log_warning(WHY ", so recording ends here");
    lifecycle_stop();
    release_tables();
}

/* Threads that fail meanwhile wait for the room too. */
static void end_recording_once(void)
{
    static uint32_t is_ending;
    if (__atomic_exchange_n(&is_ending, true, __ATOMIC_ACQ_REL)) {
        for (int i = 0; i < MOST_WAITS && __atomic_load_n(&is_ending, __ATOMIC_ACQUIRE); i++)
            os_wait(&is_ending, true, WAIT_TIME);
        return;
    }
    end_recording();
    __atomic_store_n(&is_ending, false, __ATOMIC_RELEASE);
}

bool shortage_make_room(size_t size)
{
    if (!size || os_memory_limit() == UINT64_MAX || size >= os_memory_limit())
        return false;
    const size_t needed = size + ALLOCATORS_STEP;
    const bool has_released = tracking_is_on && starts_release();
    /* A request that all of the shim's memory could not satisfy is no reason to stop. */
    const uint64_t own = os_mapped_bytes() + time_session_bytes();
    if (thread_self.busy || thread_self.locks_held ||
        (has_released && shortage_would_fit(needed)) ||
        (needed > own && !shortage_would_fit(needed - own)))
        return has_released;
    const int saved = errno;
    end_recording_once();
    errno = saved;
    return true;
}
