#include "scan/scan.h"

struct listing {
    struct scan *scan;
    struct span mapped; /* around the last block */
};

static void add_block(void *context, struct span block)
{
    struct listing *listing = context;
    /* A block that is not mapped is newer than the list of mappings, or was freed past the hooks.
     */
    if (!span_holds(listing->mapped, block.start)) {
        const struct target_mapping *mapping =
            target_mapping_at(listing->scan->target, block.start);
        if (!mapping)
            return;
        listing->mapped = mapping->span;
    }
    block_index_add(&listing->scan->blocks, block);
}

static void add_other(void *context, struct span other)
{
    struct scan *scan = ((struct listing *)context)->scan;
    span_set_add(scan->target->scratch, &scan->outside_heap, other);
}

void scan_read(struct scan *scan, const struct root_hints *hints)
{
    struct target *target = scan->target;
    struct scratch *scratch = scan->blocks.scratch = target->scratch;
    scan->window.target = target;
    scan->roots.window = &scan->window;
    if (hints)
        scan->roots.hints = *hints;
    if (!target->methods->refresh(target))
        return;
    roots_find(&scan->roots);
    struct listing listing = {scan, {0, 0}};
    scan->heap->walk(scan->heap, &(struct heap_visitor){add_block, add_other, &listing});
    block_index_finish(&scan->blocks);
    span_set_normalize(&scan->outside_heap);
    if (!scan_is_sound(scan))
        return;
    graph_read(&scan->graph, &scan->blocks, &scan->window);

    const size_t count = scan->blocks.count;
    scan->parents = scratch_get(scratch, (count + 1) * sizeof *scan->parents);
    scan->is_marked = bits_new(scratch, count);
    scan->is_postponed = bits_new(scratch, count);
    scan->is_doubted = bits_new(scratch, count);
    scan->is_probable = bits_new(scratch, count);
    id_queue_start(&scan->frontier, scratch, count);
    id_queue_start(&scan->following, scratch, count);
    id_queue_start(&scan->postponed, scratch, count);
    scan->passes = 1;
}
