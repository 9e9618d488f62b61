/* The functions of include/heapsamp.h, and the one that Coz's macros look for. */
#define HEAPSAMP_BUILDING_LIBRARY
#pragma GCC visibility push(default)
#include "heapsamp.h"
#pragma GCC visibility pop

#include "shim/dump.h"
#include "shim/hooks/allocation.h"
#include "shim/lifecycle.h"
#include "shim/progress.h"

void HeapProfilerStart(const char *prefix)
{
    lifecycle_start(prefix && *prefix ? prefix : "heap");
}

void HeapProfilerStop(void)
{
    lifecycle_stop();
}

int IsHeapProfilerRunning(void)
{
    return lifecycle_mode() != LIFECYCLE_READY;
}

void HeapProfilerDump(const char *reason)
{
    if (lifecycle_mode() != LIFECYCLE_READY)
        dump_snapshot(RECORD_BY_API, reason);
}

char *GetHeapProfile(void)
{
    lifecycle_mode();
    return dump_to_string();
}

SLOW_PATH void record_alloc_slowly(const void *pointer, size_t size)
{
    struct allocation allocation = allocation_begin(size);
    allocation_end(&allocation, pointer, RECORD_POOL, __builtin_frame_address(0));
}

void heapsamp_record_alloc(const void *pointer, size_t size)
{
    /* An arena that is reset hands its addresses out again without freeing them. */
    if (live_is_near_sample(pointer))
        allocation_release(pointer, RECORD_POOL);
    if (!sampler_skip(size))
        record_alloc_slowly(pointer, size);
}

void heapsamp_record_free(const void *pointer)
{
    if (live_is_near_sample(pointer))
        allocation_release(pointer, RECORD_POOL);
}

HOOK void *_coz_get_counter(int kind, const char *name)
{
    lifecycle_mode();
    return progress_counter(kind, name);
}
