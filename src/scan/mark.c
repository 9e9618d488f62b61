#include "scan/mark.h"

#include "common/emit.h"
#include "common/system_library.h"

uint32_t mark_root(struct scan *scan, struct root_area *area, uintptr_t address)
{
    struct scratch *scratch = scan->target->scratch;
    if (!area->kept) {
        SCRATCH_PUSH(scratch, &scan->named_areas, *area);
        area->kept = (uint32_t)scan->named_areas.count;
    }
    const struct root root = {area->kept - 1,
                              area->module ? (uint32_t)((address - area->span.start) / 8) : 0};
    size_t count = scan->holding_roots.count;
    if (!count || memcmp(&scan->holding_roots.items[count - 1], &root, sizeof root) != 0)
        SCRATCH_PUSH(scratch, &scan->holding_roots, root);
    count = scan->holding_roots.count + scan->blocks.count;
    return scratch->has_failed || count > UINT32_MAX ? 0 : (uint32_t)count;
}

bool mark_is_chunk_pointer(const struct scan *scan, const struct root_area *area, struct span block,
                           uintptr_t address)
{
    if (address != block.end - 8 || address == block.start || !scan->heap->has_chunk_pointers ||
        area->kind != SCAN_GLOBAL || !area->module)
        return false;
    return system_library_of(scan->roots.modules.items[area->module - 1].path) == SYSTEM_LIBC;
}

/* A block that is only pointed far into waits, in case a surer holder turns up. */
static void postpone(struct scan *scan, uint32_t id, uint32_t parent)
{
    bits_add(scan->is_postponed, id);
    scan->parents[id] = parent;
    id_queue_add(&scan->postponed, id);
}

static void follow_edges(struct scan *scan, uint32_t source)
{
    for (struct graph_edges edges = graph_edges_of(&scan->graph, source);
         graph_next_edge(&edges);) {
        if (scan_is_marked(scan, edges.id))
            continue;
        if (!edges.is_far)
            mark_hold(scan, edges.id, source);
        else if (!bits_has(scan->is_postponed, edges.id))
            postpone(scan, edges.id, source);
    }
}

/* False if nothing is left to follow. */
static bool begin_level(struct scan *scan)
{
    for (uint32_t id;
         id_queue_is_empty(&scan->following) && (id = id_queue_take(&scan->postponed));)
        if (!scan_is_marked(scan, id))
            mark_hold(scan, id, scan->parents[id]);
    const struct id_queue empty = scan->frontier;
    scan->frontier = scan->following;
    scan->following = empty;
    return !id_queue_is_empty(&scan->frontier);
}

void mark_drain(struct scan *scan, void (*visit)(void *context, uint32_t id), void *context)
{
    for (uint32_t step = 1; begin_level(scan);) {
        for (uint32_t id; (id = id_queue_take(&scan->frontier)); step++) {
            follow_edges(scan, id);
            if (visit)
                visit(context, id);
            scan_yield(scan, step);
        }
    }
}

static void read_word(struct scan *scan, struct root_area *area, uintptr_t place, uintptr_t word)
{
    struct span block;
    uintptr_t address = graph_untag(word);
    uint32_t id = address ? block_index_find(&scan->blocks, address, &block) : 0;
    if (!id || scan_is_marked(scan, id) || mark_is_chunk_pointer(scan, area, block, address))
        return;
    if (mark_is_near_start(block, address))
        mark_hold(scan, id, mark_root(scan, area, place));
    else if (!bits_has(scan->is_postponed, id))
        postpone(scan, id,
                 span_size(block) < MARK_SMALLEST_ARENA ? mark_root(scan, area, place) : 0);
}

static void read_area(struct scan *scan, struct root_area *area)
{
    struct window_piece piece;
    for (struct span rest = area->span, part;
         span_set_next_inside(&scan->outside_heap, &rest, &part);)
        while (window_next(&scan->window, &part, &piece))
            for (size_t i = 0; i < piece.count; i++)
                read_word(scan, area, piece.address + 8 * i, piece.words[i]);
}

static void read_registers(struct scan *scan)
{
    for (size_t i = 0; i < scan->target->threads.count; i++) {
        const struct target_thread *thread = &scan->target->threads.items[i];
        struct root_area area = {.kind = SCAN_STACK};
        emit_string(area.name, sizeof area.name, "%s", thread->name);
        read_word(scan, &area, 0, thread->captured.sp);
        for (size_t number = 0; number < GUIDE_REGISTERS; number++)
            read_word(scan, &area, 0, thread->captured.registers[number]);
    }
}

enum mark_rank mark_rank_of(const struct scan *scan, const struct root_area *area)
{
    bool is_programs = area->module && scan->roots.modules.items[area->module - 1].record.is_main;
    return area->kind == SCAN_GLOBAL ? is_programs ? MARK_PROGRAMS_GLOBALS : MARK_OTHER_GLOBALS
           : area->kind == SCAN_THREAD_LOCAL
               ? is_programs ? MARK_PROGRAMS_THREAD_LOCALS : MARK_OTHER_THREAD_LOCALS
           : area->kind == SCAN_STACK ? MARK_STACKS
                                      : MARK_MAPPINGS;
}

void mark_from_roots(struct scan *scan)
{
    scan->window.is_scattered = true;
    for (enum mark_rank rank = 0; rank < MARK_RANKS; rank++) {
        for (size_t i = 0; i < scan->roots.areas.count; i++)
            if (mark_rank_of(scan, &scan->roots.areas.items[i]) == rank)
                read_area(scan, &scan->roots.areas.items[i]);
        if (rank == MARK_STACKS)
            read_registers(scan);
        mark_drain(scan, NULL, NULL);
    }
}
