#include "shim/reach/roots.h"

#include "common/live_layout.h"
#include "shim/base/environment.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/graph.h"
#include "shim/time/timed_threads.h"

#include <sys/mman.h>
#include <unistd.h>

/* Asking which pages of a larger mapping are in use would take seconds. */
#define LARGEST_MAPPING (1UL << 40)

enum { USUAL_DESCRIPTOR_SIZE = 2304, DESCRIPTOR_ALIGNMENT = 64, DESCRIPTOR_SEARCH = 8192 };

extern void *__libc_stack_end;

static const mappings *memory;
static root_areas *areas;
static range_set no_roots; /* and those that have been listed */

static bool may_hold_pointers(const struct mapping *mapping)
{
    if (mapping->is_device || (mapping->is_shared && strncmp(mapping->name, LIVE_NAME_START,
                                                             strlen(LIVE_NAME_START)) == 0))
        return false;
    /* Not every kernel counts the pages that a program has changed in a file's mapping. */
    return mapping->is_shared
               ? mapping->is_writable
               : mapping->is_dirty || (mapping->is_writable && !mapping->is_anonymous);
}

/* Adds what lies between the blocks in `area`, which is within one mapping. */
static void add_between_blocks(struct root_area area)
{
    uintptr_t end = area.end;
    for (const struct block *block = &graph.blocks[graph_first_above(area.start)]; area.start < end;
         area.start = graph_end(block++)) {
        area.end = block->start < end ? block->start : end;
        if (area.start < area.end)
            SCRATCH_PUSH(areas, area);
        if (block->start >= end)
            break;
    }
}

static void add_area(struct root_area area)
{
    uintptr_t end = area.end;
    range_set_add(&no_roots, area.start, end);
    for (const struct mapping *mapping = memory_map_find(memory, area.start);
         mapping && mapping < memory->items + memory->count && mapping->start < end; mapping++) {
        area.start = area.start > mapping->start ? area.start : mapping->start;
        area.end = end < mapping->end ? end : mapping->end;
        if (may_hold_pointers(mapping))
            add_between_blocks(area);
    }
}

static void add_words(enum scan_root kind, const char *name, const void *words, size_t count)
{
    if (count)
        SCRATCH_PUSH(areas, {(uintptr_t)words, (uintptr_t)words + count * sizeof(uintptr_t), kind,
                             .name = name});
}

static void add_globals(void)
{
    for (const struct link_map *link = elf_object_list(); link; link = link->l_next) {
        uint32_t id = link->l_ld ? modules_find((uintptr_t)link->l_ld) : 0;
        const struct module *module = id ? modules_at(id) : NULL;
        if (module && module->is_shim)
            range_set_add(&no_roots, module->record.start, module->record.end);
        else if (module)
            add_area((struct root_area){module->record.start, module->record.end, SCAN_GLOBAL, id,
                                        .is_allocators = link->l_ld == next.allocator.dynamic});
    }
    /* It lies in the shim's memory, but stands in for the array on the first stack. */
    struct environment_array moved = environment_moved_array();
    add_words(SCAN_GLOBAL, "environ", moved.entries, moved.count);
}

/* Where a thread's variables lie, measured from its thread pointer. */
struct tls_layout {
    intptr_t start, end;                 /* with libc's descriptor of the thread */
    intptr_t program_start, program_end; /* the executable's own */
    uint32_t program;
};

static struct tls_layout find_tls_layout(void)
{
    size_t size = next.static_tls_size;
    const uint32_t *known = elf_object_function(&next.libc, "_thread_db_sizeof_pthread");
    intptr_t descriptor = known ? *known : USUAL_DESCRIPTOR_SIZE, own = 0, step = 1;

    struct elf_object program;
    elf_object_open_link(&program, elf_object_list());
    elf_object_find_segments(&program);
    for (unsigned i = 0; i < program.segment_count; i++) {
        if (program.segments[i].p_type == PT_TLS) {
            own = (intptr_t)program.segments[i].p_memsz;
            step = (intptr_t)program.segments[i].p_align ?: 1;
        }
    }
#ifdef __x86_64__
    struct tls_layout layout = {descriptor - (intptr_t)size, descriptor, -own & -step, 0, 0};
#else
    struct tls_layout layout = {-descriptor, (intptr_t)size, (16 + step - 1) & -step, 0, 0};
#endif
    layout.program_end = layout.program_start + own;
    layout.program = modules_find((uintptr_t)program.dynamic);
    return layout;
}

static bool has_guard(const struct mapping *mapping)
{
    return mapping > memory->items && mapping[-1].end == mapping->start && !mapping[-1].is_readable;
}

static bool holds(const struct mapping *mapping, uintptr_t address)
{
    return address >= mapping->start && address < mapping->end;
}

/* A coroutine's or a signal handler's stack is no more than a block or a mapping. */
static void add_stack(const struct paused_thread *thread, const struct tls_layout *tls)
{
    /* In a time sample, the kernel has put the thread's registers on a stack of the shim's. */
    uintptr_t signal_top = timed_threads_signal_stack_top(thread->sp);
    if (signal_top)
        add_area(
            (struct root_area){thread->sp & -8UL, signal_top, SCAN_STACK, .name = thread->name});
    const struct mapping *mapping = memory_map_find(memory, thread->sp);
    if (!mapping || graph_find(thread->sp))
        return;
    bool is_main = holds(mapping, (uintptr_t)__libc_stack_end);
    if (!is_main &&
        !(holds(mapping, thread->thread_pointer) && thread->thread_pointer > thread->sp))
        return;
    uintptr_t top = is_main ? mapping->end : thread->thread_pointer + (uintptr_t)tls->start;
    add_area((struct root_area){thread->sp & -8UL, top, SCAN_STACK, .name = thread->name});
    if (is_main || has_guard(mapping))
        range_set_add(&no_roots, mapping->start, thread->sp & -8UL);
}

/* All but the allocator's and the shim's. */
static void add_libraries_tls(const struct paused_thread *thread, const struct tls_layout *tls)
{
    static range_set holes, rest;
    uintptr_t base = thread->thread_pointer;
    uintptr_t shims = base + ((uintptr_t)&thread_self - (uintptr_t)os_thread_pointer());
    struct span allocators = allocator_memory_tls(base);
    holes.count = rest.count = 0;
    range_set_add(&holes, shims, shims + sizeof thread_self);
    range_set_add(&holes, allocators.start, allocators.end);
    range_set_normalize(&holes);
    range_set_add_outside(&rest, base + tls->start, base + tls->end, &holes);
    for (const struct span *part = rest.items; part < rest.items + rest.count; part++)
        add_area(
            (struct root_area){part->start, part->end, SCAN_THREAD_LOCAL, .name = thread->name});
    range_set_add(&no_roots, base + tls->start, base + tls->end);
}

static void add_threads(const struct paused_process *process)
{
    const struct tls_layout tls = find_tls_layout();
    const struct paused_thread *first = process->threads.items,
                               *end = first + process->threads.count;
    for (const struct paused_thread *thread = first; thread < end; thread++) {
        uintptr_t base = thread->thread_pointer;
        if (!base)
            continue;
        add_area((struct root_area){base + tls.program_start, base + tls.program_end,
                                    SCAN_THREAD_LOCAL, tls.program, base + tls.program_start,
                                    .name = thread->name});
        add_libraries_tls(thread, &tls);
    }
    for (const struct paused_thread *thread = first; thread < end; thread++) {
        add_stack(thread, &tls);
        add_words(SCAN_STACK, thread->name, process->words.items + thread->first_word,
                  thread->word_count);
    }
}

/* glibc keeps the stack of a thread that has ended. Only the descriptor at its top, which begins
 * with its own address, is still in use. Call it once the running threads are in `no_roots`. */
static uintptr_t end_of_dead_stack(const struct mapping *mapping)
{
#ifdef __x86_64__
    if (!has_guard(mapping) || !mapping->is_anonymous || !mapping->is_writable ||
        !mapping->is_dirty || mapping->end - mapping->start < DESCRIPTOR_SEARCH)
        return mapping->start;
    for (uintptr_t at = mapping->end - DESCRIPTOR_SEARCH; at < mapping->end;
         at += DESCRIPTOR_ALIGNMENT) {
        const uintptr_t *words = (const uintptr_t *)at;
        if (words[0] == at && words[2] == at && !range_set_cover(&no_roots, at, at + 8))
            return at;
    }
#endif
    return mapping->start;
}

static void add_own_memory(uintptr_t start, uintptr_t end)
{
    range_set_add(&no_roots, start, end);
}

enum scan_obstacle roots_find(const struct paused_process *process, const mappings *map,
                              const range_set *allocator_memory, bool is_forked, root_areas *out)
{
    memory = map;
    areas = out;
    add_globals();
    add_threads(process);
    add_words(SCAN_MAPPING, "epoll", process->epoll_data.items, process->epoll_data.count);
    os_for_own_memory(add_own_memory);
    for (size_t i = 0; i < allocator_memory->count; i++)
        range_set_add(&no_roots, allocator_memory->items[i].start, allocator_memory->items[i].end);
    range_set_normalize(&no_roots);

    range_set rest = {0};
    for (const struct mapping *mapping = map->items; mapping < map->items + map->count; mapping++) {
        if (!may_hold_pointers(mapping))
            continue;
        if (!mapping->is_readable)
            OS_CALL(SYS_mprotect, mapping->start, mapping->end - mapping->start, PROT_READ);
        rest.count = 0;
        range_set_add_outside(&rest, is_forked ? mapping->start : end_of_dead_stack(mapping),
                              mapping->end, &no_roots);
        for (const struct span *part = rest.items; part < rest.items + rest.count; part++) {
            if (part->end - part->start > LARGEST_MAPPING)
                return SCAN_UNSUITED_MEMORY;
            add_between_blocks((struct root_area){part->start, part->end, SCAN_MAPPING,
                                                  .name = mapping->name,
                                                  .is_shared = mapping->is_shared});
        }
    }
    return scratch_has_failed() ? SCAN_SHORT_OF_MEMORY : SCAN_NO_OBSTACLE;
}
