/* A block counts with its usable size. The requested one is among a call's arguments, but which
 * call has which number differs between versions. */
#include "shim/hooks/linked/jemalloc_hooks.h"

#include "shim/recording/allocation.h"
#include "shim/recording/tracked_block.h"

enum { CALL_OF_MALLOC = 0 };

static inline __attribute__((always_inline)) void add(struct sizer *sizer, void *block, size_t kept)
{
    const size_t size = sizer->found(block);
    tracked_block_add(sizer, block, size, kept);
    if (!sampler_skip(size)) {
        const struct allocation allocation = allocation_begin(size);
        allocation_end(&allocation, block, RECORD_MALLOC, __builtin_frame_address(0));
    }
}

static void on_allocation(void *sizer, int call, void *block)
{
    if (block)
        add(sizer, block, call == CALL_OF_MALLOC ? 0 : TRACKING_KEEP_ALL);
}

static void on_free(void *sizer, int call, void *block)
{
    (void)call;
    allocation_release(block, RECORD_MALLOC);
    tracked_block_free(sizer, block);
}

static void on_resize_in_place(void *sizer, int call, void *block)
{
    (void)call;
    allocation_release(block, RECORD_MALLOC);
    add(sizer, block, TRACKING_KEEP_ALL);
}

bool jemalloc_hooks_install(const struct plan_allocator *allocator, struct sizer *sizer)
{
    int (*control)(const char *, void *, size_t *, void *, size_t) = (void *)allocator->mallctl;
    void *hooks[] = {on_allocation, on_free, on_resize_in_place, sizer}, *handle;
    size_t size = sizeof handle;
    return control("experimental.hooks.install", &handle, &size, hooks, sizeof hooks) == 0;
}
