#include "shim/recording/allocation.h"

#include "shim/base/os.h"
#include "shim/heap/sample_interval.h"
#include "shim/loader/next.h"
#include "shim/python/python.h"
#include "shim/recording/lifecycle.h"
#include "shim/stack/machine.h"

struct allocation allocation_begin(size_t size)
{
    sampler_undo(size);
    if (!(lifecycle_mode() & LIFECYCLE_MALLOC) || thread_self.busy)
        return (struct allocation){0};
    thread_self.last_block = 0;
    uint64_t interval = sampler_decide(size, sample_interval_fine());
    /* `auto` budgets a sample for each block that is longer than the interval, and a checkpoint
     * brings every large one here. Passing over a few of them would save little and blur much. */
    if (size >= SAMPLE_INTERVAL_LEAST_CHECKPOINT && size >= sample_interval_current() &&
        sample_interval_is_automatic())
        interval = 1;
    else if (interval && interval < sample_interval_current())
        interval = sampler_thin(size, interval, sample_interval_for(size));
    return (struct allocation){size, interval, true};
}

/* LeakSanitizer excuses the blocks whose caller is the loader, and takes our frame for the caller.
 */
static void excuse_if_loaders(const void *block, const void *origin)
{
    uintptr_t caller = machine_strip(((const uintptr_t *)origin)[1]);
    if (block && caller >= next.loader_start && caller < next.loader_end)
        next.ignore_leak(block);
}

void allocation_end(const struct allocation *allocation, const void *block, enum record_kind kind,
                    const void *origin)
{
    if (next.ignore_leak && kind == RECORD_MALLOC)
        excuse_if_loaders(block, origin);
    if (!allocation->is_tracked)
        return;
    thread_self.has_allocated |= block && kind == RECORD_MALLOC;
    /* If the real function got the block through another hook, as some allocators' calloc and
     * operator new do, then that one has had its chance to sample it. */
    if (allocation->interval && block && allocation_hash_of(block) != thread_self.last_block) {
        size_t size = allocation->size;
        size_t requested =
            size && size == thread_self.padded_size ? thread_self.requested_size : size;
        recorder_add(block, kind, sampler_weigh(requested, size, allocation->interval), origin);
    } else if (sample_interval_is_automatic() && sample_interval_is_review_due(os_now_coarse())) {
        recorder_review_interval();
    }
    thread_self.last_block = allocation_hash_of(block);
    bool awaits_python = __atomic_load_n(&python_is_starting, __ATOMIC_RELAXED);
    if (awaits_python)
        python_poll();
    sampler_arm(sample_interval_fine(),
                awaits_python ? SAMPLE_INTERVAL_LEAST_CHECKPOINT : sample_interval_checkpoint());
}

void allocation_release(const void *block, enum record_kind kind)
{
    if (block && blocks_may_be_sampled(block)) {
        lifecycle_mode();
        recorder_remove(block, kind);
    }
}

bool allocation_detach(const void *block, struct detached_sample *out)
{
    return block && blocks_may_be_sampled(block) && recorder_detach(block, out);
}
