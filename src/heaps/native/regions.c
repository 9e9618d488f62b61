#include "heaps/native/regions.h"

bool regions_add(struct native_heap *heap, struct region region)
{
    if (span_is_empty(region.span) || region.span.end > HIGHEST_ADDRESS ||
        !target_mapping_at(heap->target, region.span.start) ||
        !target_mapping_at(heap->target, region.span.end - 1) ||
        (region.kind == REGION_SLAB &&
         (!region.block_size || (region.block_size | region.blocks.start) % 8)))
        return false;
    region.blocks = span_overlap(region.blocks, region.span);
    SCRATCH_PUSH(heap->target->scratch, &heap->regions, region);
    return true;
}

size_t regions_add_free_list(struct native_heap *heap, uintptr_t first, struct span span,
                             size_t most)
{
    size_t count = 0;
    for (uintptr_t block = first; count < most && span_holds(span, block) && block % 8 == 0;
         block = word_at(heap, block), count++)
        regions_add_freed(heap, block);
    return count;
}

uintptr_t regions_leaf_number(struct native_heap *heap, uintptr_t leaf, unsigned bits,
                              uintptr_t (*first_page)(struct native_heap *, uintptr_t entry))
{
    enum { MOST_TRIED = 4 };
    const struct target_mapping *mapping = leaf % 8 ? NULL : target_mapping_at(heap->target, leaf);
    if (!mapping || mapping->inode || !mapping->is_writable)
        return 0;
    for (uintptr_t i = 0, tried = 0; i < 1UL << bits && tried < MOST_TRIED; i++) {
        const uintptr_t entry = word_at(heap, leaf + 8 * i);
        const uintptr_t page = entry ? first_page(heap, entry) : 0;
        if (page && page % (1UL << bits) == i && !(page >> 36))
            return (page >> bits) + 1;
        tried += entry != 0;
    }
    return 0;
}

uintptr_t regions_find_anchor(struct native_heap *heap, size_t number,
                              bool (*test)(struct native_heap *, uintptr_t place, uintptr_t word))
{
    for (size_t i = 0; i < heap->modules->count && !heap->walks && !heap->anchor[number]; i++) {
        const struct target_module *module = &heap->modules->items[i];
        struct span rest = {module->record.text_end ?: module->span.start, module->span.end};
        for (struct window_piece piece; window_next(&heap->window, &rest, &piece);)
            for (size_t at = 0; at < piece.count; at++)
                if (piece.words[at] && test(heap, piece.address + 8 * at, piece.words[at]))
                    return heap->anchor[number] = piece.address + 8 * at;
    }
    return heap->anchor[number];
}

struct span regions_thread_locals(const struct native_heap *heap, size_t thread)
{
    const struct glibc_thread *known = &heap->threads.items[thread];
    const uintptr_t end = known->descriptor.start;
    if (known->state == GLIBC_THREAD_RELEASED || end < heap->thread_local_size)
        return (struct span){0, 0};
    return (struct span){(end - heap->thread_local_size) & -8UL, end};
}

bool regions_is_writable(const struct native_heap *heap, uintptr_t address)
{
    const struct target_mapping *mapping = target_mapping_at(heap->target, address);
    return mapping && mapping->is_writable;
}

static bool is_next(const uintptr_t *sorted, size_t count, size_t *next, struct span block)
{
    while (*next < count && sorted[*next] < block.start)
        ++*next;
    return *next < count && sorted[*next] < block.end;
}

void regions_visit_block(struct native_heap *heap, struct span block)
{
    if (is_next(heap->freed.items, heap->freed.count, &heap->next_freed, block))
        heap->free_bytes += span_size(block);
    else if (!is_next(heap->unlisted.items, heap->unlisted.count, &heap->next_unlisted, block))
        heap->visitor->block(heap->visitor->context, block);
}

uint64_t regions_resident_bytes(struct native_heap *heap, struct span pages)
{
    static const uint8_t ZEROS[REGIONS_PAGE];
    struct target *target = heap->target;
    if (target->methods->resident_bytes)
        return target->methods->resident_bytes(target, pages);
    uint64_t bytes = 0;
    for (struct span part; !span_is_empty(pages); pages.start = part.end) {
        if (span_is_empty(part = target->methods->first_written(target, pages, SIZE_MAX)))
            break;
        for (uintptr_t page = part.start & -REGIONS_PAGE; page < part.end; page += REGIONS_PAGE)
            if (memcmp(peek_at(&heap->peek, page), ZEROS, REGIONS_PAGE) != 0)
                bytes += span_size(span_overlap(part, (struct span){page, page + REGIONS_PAGE}));
    }
    return bytes;
}

void regions_count_free(struct native_heap *heap, struct span span)
{
    const struct span pages = {(span.start + REGIONS_PAGE - 1) & -REGIONS_PAGE,
                               span.end & -REGIONS_PAGE};
    const uint64_t resident =
        span_is_empty(pages) || heap->walks ? 0 : regions_resident_bytes(heap, pages);
    heap->free_bytes += span_size(span) - span_size(pages) + resident;
    heap->returnable_bytes += resident;
}
