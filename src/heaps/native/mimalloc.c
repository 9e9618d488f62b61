/* mimalloc 2.0.9. The checks below turn down the layouts of other versions.
 *
 * Memory comes in aligned segments. A segment begins with a record for each of its slices, and a
 * run of slices is free or a page: blocks of one size, with three lists of free ones. A fourth list
 * belongs to the page's heap. */
#include "heaps/native/finders.h"
#include "heaps/native/regions.h"

enum { SEGMENT_ALIGNMENT = 32 << 20, SLICE = 64 << 10, SLICES = 512, COUNTS_OFFSET = 224 };
enum { SMALL_BLOCK = 1024, SMALL_BLOCKS_START = 384, HEAP_DELAYED = 2840, LONGEST_LIST = 1 << 16 };

struct segment_counts {
    uint64_t slices, own_slices, kind, entries, thread;
};

struct page {
    uint32_t slices, slice_offset;
    uint16_t state, capacity, reserved, flags;
    uintptr_t free;
    uint32_t used, block_size;
    uintptr_t local_free, thread_free, heap, next, previous, padding;
};

static void add_page(struct native_heap *heap, const struct page *page, struct span span)
{
    const uintptr_t start = span.start + (page->block_size <= SMALL_BLOCK ? SMALL_BLOCKS_START : 0);
    /* A huge block's size does not fit in the record. */
    const size_t size = page->block_size >> 31 ? span_size(span) : page->block_size;
    const struct span blocks = {start, start + page->capacity * size};
    const size_t free_count = regions_add_free_list(heap, page->free, blocks, page->capacity) +
                              regions_add_free_list(heap, page->local_free, blocks, page->capacity);
    regions_add_free_list(heap, page->thread_free & -4UL, blocks, page->capacity);
    if (!size || page->reserved != (span.end - start) / size ||
        (page->free && (page->free - start) % size))
        regions_fail(heap, "this version of mimalloc lays out its pages in another way");
    else if (!regions_add(heap, (struct region){span, REGION_SLAB, blocks, size}) ||
             free_count + page->used != page->capacity)
        regions_doubt(heap, "one of mimalloc's pages does not agree with its own counts");
}

/* Returns its size, or 0 if there is no segment. */
static size_t add_segment(struct native_heap *heap, uintptr_t segment)
{
    struct segment_counts counts;
    struct page page;
    const uintptr_t records = segment + COUNTS_OFFSET + sizeof counts;
    peek_copy(&heap->peek, segment + COUNTS_OFFSET, &counts, sizeof counts);
    peek_copy(&heap->peek, records, &page, sizeof page);
    if (!counts.own_slices || counts.own_slices >= counts.slices || counts.slices >> 31 ||
        counts.kind > 1 || counts.entries != (counts.slices < SLICES ? counts.slices : SLICES) ||
        page.slices != counts.own_slices)
        return 0;
    regions_add(heap, (struct region){{segment, segment + counts.own_slices * SLICE},
                                      .kind = REGION_METADATA});
    uintptr_t last_heap = 0;
    for (size_t i = counts.own_slices; i < counts.entries; i += page.slices) {
        peek_copy(&heap->peek, records + i * sizeof page, &page, sizeof page);
        const struct span span = {segment + i * SLICE, segment + (i + page.slices) * SLICE};
        if (!page.slices || page.slices > counts.slices - i) {
            regions_doubt(heap, "one of mimalloc's segments is damaged");
            break;
        }
        if (page.block_size < sizeof(uintptr_t)) {
            regions_add(heap, (struct region){span, .kind = REGION_FREE});
            continue;
        }
        add_page(heap, &page, span);
        if (page.heap != last_heap && page.heap &&
            word_at(heap, page.heap + HEAP_DELAYED + 8) == counts.thread)
            regions_add_free_list(heap, word_at(heap, page.heap + HEAP_DELAYED),
                                  (struct span){REGIONS_PAGE, UINTPTR_MAX}, LONGEST_LIST);
        last_heap = page.heap;
    }
    return counts.slices * SLICE;
}

void finders_mimalloc(struct native_heap *heap)
{
    struct target *target = heap->target;
    uintptr_t done = 0;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        struct span rest = {mapping->span.start > done ? mapping->span.start : done,
                            mapping->span.end};
        while (!mapping->inode && mapping->is_writable && !span_is_empty(rest)) {
            const struct span written = target->methods->first_written(target, rest, REGIONS_PAGE);
            if (span_is_empty(written))
                break;
            const size_t size =
                written.start % SEGMENT_ALIGNMENT ? 0 : add_segment(heap, written.start);
            done = size ? written.start + size : done;
            rest.start = (written.start + (size ?: 1) + SEGMENT_ALIGNMENT - 1) &
                         -(uintptr_t)SEGMENT_ALIGNMENT;
        }
    }
}
