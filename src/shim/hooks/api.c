/* The functions of include/heapsamp.h, and those that Coz and AddressSanitizer look for. */
#define HEAPSAMP_BUILDING_LIBRARY
#pragma GCC visibility push(default)
#include "heapsamp.h"
#pragma GCC visibility pop

#include "shim/heap/progress.h"
#include "shim/hooks/startup.h"
#include "shim/output/dump.h"

void HeapProfilerStart(const char *prefix)
{
    startup_mode();
    lifecycle_start(prefix && *prefix ? prefix : "heap");
}

void HeapProfilerStop(void)
{
    startup_mode();
    lifecycle_stop();
}

int IsHeapProfilerRunning(void)
{
    return startup_mode() != LIFECYCLE_READY && lifecycle_has_files();
}

void HeapProfilerDump(const char *reason)
{
    if (startup_mode() != LIFECYCLE_READY && lifecycle_has_files())
        dump_snapshot(RECORD_BY_API, reason);
}

char *GetHeapProfile(void)
{
    startup_mode();
    return dump_to_string();
}

SLOW_PATH void record_alloc_slowly(const void *pointer, size_t size)
{
    startup_ensure();
    struct allocation allocation = allocation_begin(size);
    allocation_end(&allocation, pointer, RECORD_POOL, __builtin_frame_address(0));
}

void heapsamp_record_alloc(const void *pointer, size_t size)
{
    /* An arena that is reset hands its addresses out again without freeing them. */
    if (blocks_is_near_sample(pointer))
        allocation_release(pointer, RECORD_POOL);
    if (!sampler_skip(size))
        record_alloc_slowly(pointer, size);
}

void heapsamp_record_free(const void *pointer)
{
    if (blocks_is_near_sample(pointer))
        allocation_release(pointer, RECORD_POOL);
}

HOOK void *_coz_get_counter(int kind, const char *name)
{
    startup_mode();
    return progress_counter(kind, name);
}

/* AddressSanitizer refuses to start behind another library, for fear that malloc passes it by. The
 * shim passes every call on. It asks before anything has started, so this must call nothing. */
HOOK const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
