/* The record of blocks, as the wrappers of an allocator that is linked in keep it. */
#pragma once

#include "shim/base/thread.h"
#include "shim/reach/tracking.h"
#include "shim/recording/recorder.h"

static inline void *tracked_block_add(struct sizer *sizer, void *block, size_t size, size_t kept)
{
    block = tracking_add(sizer, block, size, kept);
    if (__builtin_expect(thread_self.ignores_blocks, 0) && block)
        recorder_ignore(block);
    return block;
}

static inline void tracked_block_free(struct sizer *sizer, void *block)
{
    (void)sizer;
    tracking_remove(block);
}
