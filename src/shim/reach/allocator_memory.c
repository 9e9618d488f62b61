#include "shim/reach/allocator_memory.h"

#include "shim/base/lock.h"
#include "shim/loader/archive.h"
#include "shim/loader/next.h"

POOL_DEFINE(pieces, struct range, 10, 1U << 20);
static struct ranges noted = {.pool = &pieces};

static bool is_known_library;

void allocator_memory_start(void)
{
    guide.first_break = (uintptr_t)OS_CALL(SYS_brk, 0);
    guide.break_variable =
        (uintptr_t)(archive_is_used() ? next_find("__curbrk", NULL)
                                      : elf_object_function(&next.libc, "__curbrk"));
    guide.is_glibc = guide.break_variable && !next.allocator_end;
    is_known_library = elf_object_symbol(&next.allocator, "mallctl") ||
                       elf_object_symbol(&next.allocator, "tc_malloc") ||
                       elf_object_symbol(&next.allocator, "mi_malloc");
}

bool allocator_memory_is_known(void)
{
    return is_known_library;
}

/* Once a note is missing, the scan must not rely on any. */
static void distrust_notes(void)
{
    guide.first_break = guide.owners.item_size = 0;
}

static void add(uintptr_t start, uintptr_t end, enum guide_owner owner)
{
    if (start < end && ranges_reserve(&noted))
        ranges_add(&noted, &(struct range){.start = start, .end = end, .tag = owner});
    else if (start < end && owner == GUIDE_PROGRAMS)
        distrust_notes();
}

static void replace(struct span span, bool is_noted, enum guide_owner owner)
{
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        for (struct range *range;
             (range = ranges_first_above(&noted, span.start)) && range->start < span.end;) {
            const struct range whole = *range;
            ranges_remove(&noted, range);
            add(whole.start, span.start, whole.tag);
            add(span.end, whole.end, whole.tag);
        }
        if (is_noted)
            add(span.start, span.end, owner);
        lock_release(&lock_tables);
    } else if (owner == GUIDE_PROGRAMS) {
        distrust_notes();
    }
    thread_leave(was_busy);
}

static enum guide_owner owner_of(uintptr_t caller)
{
    return (is_known_library ? next_is_allocator_code(caller) : linked_code_at(caller) != NULL)
               ? GUIDE_ALLOCATORS
               : GUIDE_PROGRAMS;
}

void allocator_memory_note_mapping(struct span span, uintptr_t caller)
{
    const enum guide_owner owner = owner_of(caller);
    if ((is_known_library || linked_code_count) && span.start < span.end)
        replace(span, owner == GUIDE_ALLOCATORS, owner);
}

void allocator_memory_note_break(struct span span, uintptr_t caller)
{
    bool is_grown = span.start < span.end;
    replace(is_grown ? span : (struct span){span.end, span.start}, is_grown, owner_of(caller));
}

struct span allocator_memory_above(uintptr_t address)
{
    struct span span = {0, 0};
    if (linked_code_count + is_known_library > 1)
        return span;
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        const struct range *range = ranges_first_above(&noted, address);
        while (range && range->tag != GUIDE_ALLOCATORS)
            range = ranges_first_above(&noted, range->end);
        span = range ? (struct span){range->start, range->end} : span;
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
    return span;
}

const struct pool *allocator_memory_pool(void)
{
    return &pieces;
}

void allocator_memory_forget(void)
{
    ranges_clear(&noted);
    distrust_notes();
}
