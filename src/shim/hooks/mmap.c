/* mmap, mremap, munmap and sbrk. Every call is recorded, in whole pages but for sbrk. */
#include "shim/base/os.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEEP_OLD_MAPPING = 4 /* MREMAP_DONTUNMAP */ };

static bool is_recording(void)
{
    return startup_mode() & LIFECYCLE_MMAP;
}

/* An allocator's arenas are left out while its blocks are counted. glibc's never pass through here.
 */
static bool should_add(const void *caller)
{
    return !thread_self.busy &&
           !(startup_mode() & LIFECYCLE_MALLOC && next_is_allocator_code((uintptr_t)caller));
}

static uintptr_t end_of(const void *start, size_t length)
{
    return ((uintptr_t)start + length + os_page_size() - 1) & ~(os_page_size() - 1);
}

HOOK void *mmap(void *hint, size_t length, int protection, int flags, int file, off_t offset)
{
    if (!is_recording())
        return next.mmap(hint, length, protection, flags, file, offset);
    void *start = next.mmap(hint, length, protection, flags, file, offset);
    if (start != MAP_FAILED && should_add(__builtin_return_address(0)))
        recorder_map((uintptr_t)start, end_of(start, length), __builtin_frame_address(0));
    return start;
}

HOOK void *mmap64(void *hint, size_t length, int protection, int flags, int file, off64_t offset)
    __attribute__((alias("mmap")));

HOOK int munmap(void *start, size_t length)
{
    if (!is_recording())
        return next.munmap(start, length);
    uint64_t began = os_now();
    int result = next.munmap(start, length);
    if (result == 0)
        recorder_unmap((uintptr_t)start, end_of(start, length), began);
    return result;
}

HOOK void *mremap(void *old, size_t old_length, size_t length, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *place = flags & (MREMAP_FIXED | KEEP_OLD_MAPPING) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!is_recording())
        return next.mremap(old, old_length, length, flags, place);

    uint64_t began = os_now();
    void *start = next.mremap(old, old_length, length, flags, place);
    if (start == MAP_FAILED)
        return start;
    if (old_length && !(flags & KEEP_OLD_MAPPING))
        recorder_unmap((uintptr_t)old, end_of(old, old_length), began);
    if (should_add(__builtin_return_address(0)))
        recorder_map((uintptr_t)start, end_of(start, length), __builtin_frame_address(0));
    return start;
}

HOOK void *sbrk(intptr_t change)
{
    if (!is_recording() || !change)
        return next.sbrk(change);
    uint64_t began = os_now();
    void *result = next.sbrk(change);
    uintptr_t old_end = (uintptr_t)result, new_end = old_end + (uintptr_t)change;
    if (old_end == UINTPTR_MAX)
        return result;
    if (change < 0)
        recorder_unmap(new_end, old_end, began);
    else if (should_add(__builtin_return_address(0)))
        recorder_map(old_end, new_end, __builtin_frame_address(0));
    return result;
}
