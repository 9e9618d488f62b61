#include "shim/reach/allocator_memory.h"

#include "shim/base/lock.h"
#include "shim/base/pool.h"
#include "shim/loader/next.h"

/* glibc reserves this much, aligned alike, for each heap of a thread's arena. */
enum { ARENA_HEAP_SIZE = 64 << 20, LARGEST_HEAP_HEAD = 128 };

/* Few and large, so they are searched from end to end. */
POOL_DEFINE(noted, struct range, 10, 1U << 14);

static uintptr_t first_break;
static bool has_foreign_break, has_missed_unmapping;

static uintptr_t present_break(void)
{
    return (uintptr_t)OS_CALL(SYS_brk, 0);
}

void allocator_memory_start(void)
{
    first_break = present_break();
}

static void add(uintptr_t start, uintptr_t end)
{
    struct range *last = *noted.count ? pool_at(&noted, *noted.count) : NULL, *fresh;
    if (last && last->end == start) {
        last->end = end;
    } else if ((fresh = pool_prepare(&noted))) {
        *fresh = (struct range){start, end};
        pool_commit(&noted);
    }
}

static void subtract(uintptr_t start, uintptr_t end)
{
    for (uint32_t id = *noted.count; id > 0; id--) {
        struct range *range = pool_at(&noted, id), whole = *range;
        if (whole.end <= start || whole.start >= end)
            continue;
        *range = *(struct range *)pool_at(&noted, *noted.count);
        --*noted.count;
        if (whole.start < start)
            add(whole.start, start);
        if (whole.end > end)
            add(end, whole.end);
    }
}

void allocator_memory_note(uintptr_t start, uintptr_t end, bool is_allocators)
{
    if (!next.allocator_end)
        return;
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        subtract(start, end);
        if (is_allocators)
            add(start, end);
        lock_release(&lock_tables);
    } else if (!is_allocators) {
        __atomic_store_n(&has_missed_unmapping, true, __ATOMIC_RELAXED);
    }
    thread_leave(was_busy);
}

void allocator_memory_note_foreign_break(void)
{
    __atomic_store_n(&has_foreign_break, true, __ATOMIC_RELAXED);
}

/* glibc maps memory past the hooks, but begins each heap with this head. */
static void add_if_arena_heap(uintptr_t start, uintptr_t end, range_set *out)
{
    const struct {
        uintptr_t arena, previous, size, writable_size;
    } *head = (const void *)start;
    if (head->arena >= ARENA_HEAP_SIZE && head->arena % ARENA_HEAP_SIZE &&
        head->arena % ARENA_HEAP_SIZE <= LARGEST_HEAP_HEAD &&
        head->previous % ARENA_HEAP_SIZE == 0 && head->size && head->size % os_page_size() == 0 &&
        head->size <= head->writable_size && head->writable_size <= ARENA_HEAP_SIZE &&
        head->writable_size <= end - start)
        range_set_add(out, start, start + head->writable_size);
}

void allocator_memory_list(const mappings *map, range_set *out)
{
    for (uint32_t id = 1; id <= *noted.count && !has_missed_unmapping; id++) {
        const struct range *range = pool_at(&noted, id);
        range_set_add(out, range->start, range->end);
    }
    if (!next.allocator_end && !has_foreign_break)
        range_set_add(out, first_break, present_break());
    for (size_t i = 0; i < map->count && !next.allocator_end; i++) {
        const struct mapping *mapping = &map->items[i];
        if (!mapping->is_anonymous || !mapping->is_writable || !mapping->is_dirty ||
            mapping->is_shared)
            continue;
        for (uintptr_t start = mapping->start + (-mapping->start & (ARENA_HEAP_SIZE - 1));
             start < mapping->end; start += ARENA_HEAP_SIZE)
            add_if_arena_heap(start, mapping->end, out);
    }
    range_set_normalize(out);
}
