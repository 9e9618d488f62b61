#include "shim/recording/allocation.h"

#include "shim/base/os.h"
#include "shim/heap/sample_interval.h"
#include "shim/recording/lifecycle.h"

struct allocation allocation_begin(size_t size)
{
    sampler_undo(size);
    if (!(lifecycle_mode() & LIFECYCLE_MALLOC) || thread_self.busy)
        return (struct allocation){0};
    thread_self.last_block = NULL;
    uint64_t interval = sampler_decide(size, sample_interval_fine());
    if (interval && interval < sample_interval_current())
        interval = sampler_thin(size, interval, sample_interval_for(size));
    return (struct allocation){size, interval, true};
}

void allocation_end(const struct allocation *allocation, const void *block, enum record_kind kind,
                    const void *origin)
{
    if (!allocation->is_tracked)
        return;
    /* If the real function got the block through another hook, as some allocators' calloc and
     * operator new do, then that one has had its chance to sample it. */
    if (allocation->interval && block && block != thread_self.last_block) {
        size_t size = allocation->size;
        size_t requested =
            size && size == thread_self.padded_size ? thread_self.requested_size : size;
        recorder_add(block, kind, sampler_weigh(requested, size, allocation->interval), origin);
    } else if (sample_interval_is_automatic() && sample_interval_is_review_due(os_now_coarse())) {
        recorder_review_interval();
    }
    thread_self.last_block = block;
    sampler_arm(sample_interval_fine(), sample_interval_is_automatic());
}

void allocation_release(const void *block, enum record_kind kind)
{
    if (block && blocks_may_be_sampled(block)) {
        lifecycle_mode();
        recorder_remove(block, kind);
    }
}

bool allocation_detach(const void *block, struct recorder_detached *out)
{
    return block && blocks_may_be_sampled(block) && recorder_detach(block, out);
}
