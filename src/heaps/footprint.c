#include "heaps/footprint.h"

struct measuring {
    struct target *target;
    struct footprint footprint;
    uintptr_t done;
};

uint64_t footprint_resident_bytes(struct target *target, struct span span)
{
    uint64_t bytes = 0;
    FOR_EACH_OVERLAP (i, &target->mappings, span)
        if (target->mappings.items[i].may_hold_pointers)
            bytes += target->methods->resident_bytes(
                target, span_overlap(span, target->mappings.items[i].span));
    return bytes;
}

/* What the finder passes over is the allocator's. A small gap shares its pages with blocks. */
static void pass_to(struct measuring *measuring, struct span next)
{
    struct target *target = measuring->target;
    const struct span gap = {measuring->done, next.start};
    measuring->footprint.kept +=
        span_size(gap) < target->page_size ? span_size(gap) : footprint_resident_bytes(target, gap);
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
