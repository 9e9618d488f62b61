#include "heaps/footprint.h"

struct measuring {
    struct target *target;
    struct footprint footprint;
    uintptr_t done;
};

/* What the finder passes over is the allocator's. A small gap shares its pages with blocks. */
static void pass_to(struct measuring *measuring, struct span next)
{
    struct target *target = measuring->target;
    const struct span gap = {measuring->done, next.start};
    if (span_size(gap) < target->page_size) {
        measuring->footprint.kept += span_size(gap);
    } else {
        for (size_t i = SPANS_FIRST_ABOVE(&target->mappings, gap.start);
             i < target->mappings.count && target->mappings.items[i].span.start < gap.end; i++)
            if (target->mappings.items[i].may_hold_pointers)
                measuring->footprint.kept += target->methods->resident_bytes(
                    target, span_overlap(gap, target->mappings.items[i].span));
    }
    measuring->done = next.end > measuring->done ? next.end : measuring->done;
}

static void visit_block(void *context, struct span block)
{
    pass_to(context, block);
    ((struct measuring *)context)->footprint.allocated += span_size(block);
}

static void visit_other(void *context, struct span other)
{
    pass_to(context, other);
}

struct footprint footprint_measure(struct target *target, struct heap *heap)
{
    struct measuring measuring = {.target = target};
    heap->walk(heap, &(struct heap_visitor){visit_block, visit_other, &measuring});
    return measuring.footprint;
}
