#include "shim/hooks/mappings.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/output/scan.h"
#include "shim/python/python.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/tracking.h"
#include "shim/recording/lifecycle.h"
#include "shim/recording/recorder.h"
#include "shim/recording/shortage.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_wanted(void)
{
    return lifecycle_mode() & LIFECYCLE_MMAP || tracking_is_on;
}

static uintptr_t end_of(const void *start, size_t length)
{
    return ((uintptr_t)start + length + os_page_size() - 1) & ~(os_page_size() - 1);
}

/* An allocator's arenas are left out while its blocks are counted. glibc's never pass through here.
 */
static void record_mapped(uintptr_t start, uintptr_t end, const struct mapping_call *call)
{
    uint32_t mode = lifecycle_mode();
    if (mode & LIFECYCLE_MMAP && !thread_self.busy &&
        !(mode & LIFECYCLE_MALLOC && next_is_allocator_code(call->caller)) &&
        !python_is_arena(call->caller, end - start))
        recorder_map(start, end, call->origin);
}

/* Returns the time, for note_unmapped. */
static uint64_t before_unmapping(uintptr_t start, uintptr_t end)
{
    if (tracking_is_on)
        allocator_memory_note_mapping((struct span){start, end}, 0);
    return os_now();
}

static bool note_unmapped(uintptr_t start, uintptr_t end, uint64_t began)
{
    return lifecycle_mode() & LIFECYCLE_MMAP && recorder_unmap(start, end, began);
}

/* The account is of anonymous memory, so it leaves files out. One may replace such memory, though.
 */
static void note_mapped(struct span span, bool is_anonymous, const struct mapping_call *call)
{
    if (tracking_is_on)
        allocator_memory_note_mapping(span, call->caller);
    if (is_anonymous || !run.record.records_aside)
        record_mapped(span.start, span.end, call);
    else if (!thread_self.busy)
        note_unmapped(span.start, span.end, os_now());
}

enum { KEEP_OLD_MAPPING = 4 /* MREMAP_DONTUNMAP */ };

void *mappings_map(const struct mapping_call *call, void *hint, size_t length, int protection,
                   int flags, int file, off_t offset)
{
    const __typeof__(next.mmap) real = call->real;
    if (!is_wanted())
        return real(hint, length, protection, flags, file, offset);
    void *start = real(hint, length, protection, flags, file, offset);
    if (start == MAP_FAILED && errno == ENOMEM && shortage_make_room(length))
        start = real(hint, length, protection, flags, file, offset);
    if (start != MAP_FAILED)
        note_mapped((struct span){(uintptr_t)start, end_of(start, length)}, flags & MAP_ANONYMOUS,
                    call);
    return start;
}

int mappings_unmap(__typeof__(next.munmap) real, void *start, size_t length)
{
    python_before_unmapping();
    if (!is_wanted())
        return real(start, length);
    if (!thread_self.busy)
        scan_if_python_ends();
    uint64_t began = before_unmapping((uintptr_t)start, end_of(start, length));
    int result = real(start, length);
    if (result == 0)
        note_unmapped((uintptr_t)start, end_of(start, length), began);
    return result;
}

void *mappings_remap(const struct mapping_call *call, void *old, size_t old_length, size_t length,
                     int flags, va_list rest)
{
    const __typeof__(next.mremap) real = call->real;
    void *place = flags & (MREMAP_FIXED | KEEP_OLD_MAPPING) ? va_arg(rest, void *) : NULL;
    if (!is_wanted())
        return real(old, old_length, length, flags, place);

    uint64_t began = before_unmapping((uintptr_t)old, end_of(old, old_length));
    void *start = real(old, old_length, length, flags, place);
    if (start == MAP_FAILED)
        return start;
    bool was_recorded = old_length && !(flags & KEEP_OLD_MAPPING) &&
                        note_unmapped((uintptr_t)old, end_of(old, old_length), began);
    note_mapped((struct span){(uintptr_t)start, end_of(start, length)}, was_recorded, call);
    return start;
}

static void note_break(struct span move, uint64_t began, const struct mapping_call *call)
{
    if (tracking_is_on)
        allocator_memory_note_break(move, call->caller);
    if (move.end < move.start)
        note_unmapped(move.end, move.start, began);
    else
        record_mapped(move.start, move.end, call);
}

void *mappings_move_break(const struct mapping_call *call, intptr_t change)
{
    const __typeof__(next.sbrk) real = call->real;
    if (!is_wanted() || !change)
        return real(change);
    uint64_t began = os_now();
    void *old_end = real(change);
    if ((uintptr_t)old_end != UINTPTR_MAX)
        note_break((struct span){(uintptr_t)old_end, (uintptr_t)old_end + (uintptr_t)change}, began,
                   call);
    return old_end;
}

int mappings_set_break(const struct mapping_call *call, void *end)
{
    bool is_noted = is_wanted();
    int (*real_brk)(void *) = call->real;
    uint64_t began = os_now();
    void *old_end = next.sbrk(0);
    int result = real_brk(end);
    if (is_noted && result == 0 && next.sbrk(0) != old_end)
        note_break((struct span){(uintptr_t)old_end, (uintptr_t)next.sbrk(0)}, began, call);
    return result;
}
