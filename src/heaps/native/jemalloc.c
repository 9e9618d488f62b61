/* jemalloc 5.3.
 *
 * A radix tree of two levels maps each page to the record of its extent. An extent is free, one
 * large block, or a slab with a bit for each free block. Each thread caches free blocks on stacks,
 * which its thread-local bins point to. The size classes depend on the build, so they are read. */
#include "heaps/native/finders.h"
#include "heaps/native/regions.h"

enum { PAGE_BITS = 12, LEAF_BITS = 18, ROOT_ENTRIES = 1 << 17, BASE_ALIGNMENT = 2 << 20 };
enum { EXTENT_ADDRESS = 8, EXTENT_SIZE = 16, EXTENT_BITMAP = 64, EXTENT_ALIGNMENT = 128 };
enum {
    SLAB_BIT = 12,
    STATE_SHIFT = 17,
    CLASS_SHIFT = 20,
    FREE_COUNT_SHIFT = 28,
    MOST_IN_SLAB = 512
};
enum { BIN_SIZE = 24, FEWEST_BINS = 30, CHECKED_CLASSES = 100 };
enum { SIZES_ANCHOR, TREE_ANCHOR };

/* From 8 bytes on, each class is larger than the last; beyond 128, by a quarter at most. */
static bool is_size_table(struct native_heap *heap, uintptr_t place, uintptr_t size)
{
    if (size != 8)
        return false;
    for (size_t i = 1; i < CHECKED_CLASSES; i++) {
        const uintptr_t next = word_at(heap, place + 8 * i);
        if (next <= size || next % 8 || (size >= 128 && next > size + size / 4))
            return false;
        size = next;
    }
    return size > 1 << 20;
}

static uintptr_t extent_of(uintptr_t entry)
{
    return entry & ((1UL << 48) - EXTENT_ALIGNMENT);
}

static struct span span_of(struct native_heap *heap, uintptr_t extent)
{
    const uintptr_t start = word_at(heap, extent + EXTENT_ADDRESS) & -REGIONS_PAGE;
    return (struct span){start, start + (word_at(heap, extent + EXTENT_SIZE) & -REGIONS_PAGE)};
}

static uintptr_t first_page(struct native_heap *heap, uintptr_t entry)
{
    const struct span span = span_of(heap, extent_of(entry));
    return !span_is_empty(span) && target_mapping_at(heap->target, span.start) &&
                   target_mapping_at(heap->target, span.end - 1)
               ? span.start >> PAGE_BITS
               : 0;
}

static bool is_in_root(struct native_heap *heap, uintptr_t place, uintptr_t leaf)
{
    (void)place;
    return regions_leaf_number(heap, leaf, LEAF_BITS, first_page);
}

/* Records and leaves come from blocks that begin with their size, the next block, and a record
 * that points into the block. They point to every extent. */
static void add_metadata(struct native_heap *heap, uintptr_t address, struct span *known)
{
    enum { MOST_STEPS = 64 };
    uintptr_t start = address & -(uintptr_t)BASE_ALIGNMENT;
    for (int i = 0; i < MOST_STEPS && !span_holds(*known, address); i++, start -= BASE_ALIGNMENT) {
        const struct span block = {start, start + word_at(heap, start)};
        if (block.end % BASE_ALIGNMENT == 0 && span_holds(block, address) &&
            word_at(heap, start + 16 + EXTENT_ADDRESS) - start <= span_size(block) &&
            regions_add(heap, (struct region){block, .kind = REGION_METADATA}))
            *known = block;
    }
}

static void add_extent(struct native_heap *heap, uintptr_t extent, struct span span,
                       uintptr_t sizes)
{
    const uint64_t bits = word_at(heap, extent);
    if (bits >> STATE_SHIFT & 7) {
        regions_add(heap, (struct region){span, .kind = REGION_FREE});
        return;
    }
    const size_t size = word_at(heap, sizes + 8 * (bits >> CLASS_SHIFT & 0xff));
    const uintptr_t start = word_at(heap, extent + EXTENT_ADDRESS);
    const size_t count = bits >> SLAB_BIT & 1 && size ? span_size(span) / size : 1;
    size_t free_count = 0;
    for (size_t i = 0; bits >> SLAB_BIT & 1 && i < count && i < MOST_IN_SLAB; i++)
        if (word_at(heap, extent + EXTENT_BITMAP + i / 64 * 8) >> i % 64 & 1) {
            regions_add_freed(heap, start + i * size);
            free_count++;
        }
    if (size > span.end - start ||
        !regions_add(heap,
                     (struct region){span, REGION_SLAB, {start, start + count * size}, size}) ||
        (bits >> SLAB_BIT & 1 && free_count != (bits >> FREE_COUNT_SHIFT & 0x3ff)))
        regions_doubt(heap, "one of jemalloc's extents does not agree with its own counts");
}

static void add_leaf(struct native_heap *heap, uintptr_t leaf, uintptr_t base, uintptr_t sizes)
{
    struct span metadata = {0, 0}, rest = {leaf, leaf + (8 << LEAF_BITS)};
    add_metadata(heap, leaf, &metadata);
    for (struct window_piece piece; window_next(&heap->window, &rest, &piece);)
        for (size_t i = 0; i < piece.count; i++) {
            const uintptr_t extent = extent_of(piece.words[i]);
            const struct span span = extent ? span_of(heap, extent) : (struct span){0, 0};
            if (span.start && span.start >> PAGE_BITS == base + (piece.address - leaf) / 8 + i) {
                add_metadata(heap, extent, &metadata);
                add_extent(heap, extent, span, sizes);
            }
        }
}

/* A bin is the top of its stack, a count, and the low 16 bits of three addresses: the last two are
 * the stack's ends. Returns its items, and whether the next bin's stack follows it. */
static bool read_bin(struct native_heap *heap, uintptr_t bin, struct span *items)
{
    const uintptr_t top = word_at(heap, bin), ends = word_at(heap, bin + 16);
    const uint16_t full = ends >> 16, empty = ends >> 32;
    *items = (struct span){top, top + (uint16_t)(empty - top)};
    return top && top % 8 == 0 && span_size(*items) <= (uint16_t)(empty - full) &&
           (uint16_t)(word_at(heap, bin + BIN_SIZE + 16) >> 16) == empty;
}

static void add_thread_cache(struct native_heap *heap, struct span locals)
{
    struct span items;
    for (uintptr_t first = locals.start; first < locals.end; first += 8) {
        size_t count = 0;
        while (count < CHECKED_CLASSES && read_bin(heap, first + count * BIN_SIZE, &items))
            count++;
        if (count < FEWEST_BINS)
            continue;
        SCRATCH_PUSH(heap->target->scratch, &heap->unlisted, {word_at(heap, first)});
        for (size_t i = 0; i <= count; i++)
            for (read_bin(heap, first + i * BIN_SIZE, &items); !span_is_empty(items);
                 items.start += 8)
                regions_add_freed(heap, word_at(heap, items.start));
        return;
    }
}

void finders_jemalloc(struct native_heap *heap)
{
    const uintptr_t sizes = regions_find_anchor(heap, SIZES_ANCHOR, is_size_table);
    const uintptr_t place = sizes ? regions_find_anchor(heap, TREE_ANCHOR, is_in_root) : 0;
    if (!place)
        return;
    const uintptr_t root =
        place - 8 * (regions_leaf_number(heap, word_at(heap, place), LEAF_BITS, first_page) - 1);
    for (uintptr_t i = 0, leaf; i < ROOT_ENTRIES; i++)
        if ((leaf = word_at(heap, root + 8 * i)))
            add_leaf(heap, leaf, i << LEAF_BITS, sizes);
    for (size_t i = 0; i < heap->threads.count; i++)
        add_thread_cache(heap, regions_thread_locals(heap, i));
}
