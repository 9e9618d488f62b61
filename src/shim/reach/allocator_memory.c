#include "shim/reach/allocator_memory.h"

#include "shim/base/lock.h"
#include "shim/base/ranges.h"
#include "shim/loader/next.h"

/* glibc reserves this much, aligned alike, for each heap of a thread's arena. */
enum { ARENA_HEAP_SIZE = 64 << 20, LARGEST_HEAP_HEAD = 128 };

POOL_DEFINE(pieces, struct range, 10, 1U << 20);
static struct ranges noted = {.pool = &pieces};

static uintptr_t first_break;
static struct span tls; /* from the thread pointer */
static bool is_known_library, has_foreign_break, has_missed_unmapping;

static uintptr_t present_break(void)
{
    return (uintptr_t)OS_CALL(SYS_brk, 0);
}

void allocator_memory_start(void)
{
    first_break = present_break();
    /* Another library that defines malloc may keep the program's pointers as well. */
    is_known_library = elf_object_symbol(&next.allocator, "mallctl") ||
                       elf_object_symbol(&next.allocator, "tc_malloc") ||
                       elf_object_symbol(&next.allocator, "mi_malloc");
}

static int note_tls(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; object->dlpi_name == next.allocator.name && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_TLS && object->dlpi_tls_data) {
            tls.start = (uintptr_t)object->dlpi_tls_data - (uintptr_t)os_thread_pointer();
            tls.end = tls.start + object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

void allocator_memory_find_tls(void)
{
    if (is_known_library)
        dl_iterate_phdr(note_tls, NULL);
}

struct span allocator_memory_tls(uintptr_t thread_pointer)
{
    return (struct span){thread_pointer + tls.start, thread_pointer + tls.end};
}

static void add(uintptr_t start, uintptr_t end)
{
    if (start < end && ranges_reserve(&noted))
        ranges_add(&noted, &(struct range){.start = start, .end = end});
}

static void subtract(uintptr_t start, uintptr_t end)
{
    for (struct range *range; (range = ranges_first_above(&noted, start)) && range->start < end;) {
        const struct range whole = *range;
        ranges_remove(&noted, range);
        add(whole.start, start);
        add(end, whole.end);
    }
}

void allocator_memory_note(uintptr_t start, uintptr_t end, bool is_allocators)
{
    if (!is_known_library || start >= end)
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
    const struct range *range = has_missed_unmapping ? NULL : ranges_first_above(&noted, 0);
    for (; range; range = ranges_first_above(&noted, range->end))
        range_set_add(out, range->start, range->end);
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

void allocator_memory_forget(void)
{
    ranges_clear(&noted);
}
