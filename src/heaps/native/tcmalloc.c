/* gperftools' tcmalloc, with its default pages of 8 KiB.
 *
 * A radix tree of two levels maps each page to its span. A span is free, one large block, or small
 * blocks with a list of the free ones. More free blocks wait in each size class's central cache,
 * and in the threads' caches. */
#include "heaps/native/finders.h"
#include "heaps/native/regions.h"

enum { PAGE_BITS = 13, LEAF_BITS = 18, ROOT_ENTRIES = 1 << 16, CLASSES = 128 };
enum { SPAN_PAGES = 8, SPAN_OBJECTS = 32, SPAN_BITS = 40 };
/* A central cache, counted from the number of its class; and a thread's list for one class. */
enum { CENTRAL_SIZE = 1216, CENTRAL_SLOTS = 120, CENTRAL_USED = 1144, MOST_SLOTS = 64 };
enum { LIST_SIZE = 32, LIST_LENGTH = 8, LIST_BLOCK_SIZE = 24, LONGEST_LIST = 1 << 16 };
enum { SIZES_ANCHOR, CENTRAL_ANCHOR, TREE_ANCHOR };

static const struct span ANYWHERE = {REGIONS_PAGE, UINTPTR_MAX};

/* Numbers of 32 bits: 0, 8, 16, 32, 48, 64. The anchor is the word that has the 16. */
static uintptr_t size_table_around(struct native_heap *heap, uintptr_t place)
{
    static const uint32_t FIRST[] = {0, 8, 16, 32, 48, 64, 80};
    uint32_t sizes[sizeof FIRST / sizeof *FIRST];
    for (uintptr_t table = place - 8; table <= place - 4; table += 4) {
        peek_copy(&heap->peek, table, sizes, sizeof sizes);
        if (memcmp(sizes, FIRST, sizeof sizes) == 0)
            return table;
    }
    return 0;
}

static bool is_in_size_table(struct native_heap *heap, uintptr_t place, uintptr_t word)
{
    return ((uint32_t)word == 16 || word >> 32 == 16) && size_table_around(heap, place);
}

static size_t class_size(struct native_heap *heap, uintptr_t sizes, size_t number)
{
    return (uint32_t)word_at(heap, sizes + 4 * number);
}

static bool is_first_central(struct native_heap *heap, uintptr_t place, uintptr_t word)
{
    enum { CHECKED = 16 };
    for (uintptr_t i = 1; word == 1 && i < CHECKED; i++)
        if (word_at(heap, place + i * CENTRAL_SIZE) != i + 1)
            return false;
    return word == 1;
}

static uintptr_t first_page(struct native_heap *heap, uintptr_t span)
{
    const uintptr_t page = word_at(heap, span);
    return word_at(heap, span + SPAN_PAGES) && regions_is_writable(heap, page << PAGE_BITS) ? page
                                                                                            : 0;
}

static bool is_in_root(struct native_heap *heap, uintptr_t place, uintptr_t leaf)
{
    (void)place;
    return regions_leaf_number(heap, leaf, LEAF_BITS, first_page);
}

/* Returns the page behind it. */
static uintptr_t add_span(struct native_heap *heap, uintptr_t record, uintptr_t sizes)
{
    const uintptr_t first = word_at(heap, record), end = first + word_at(heap, record + SPAN_PAGES);
    const struct span span = {first << PAGE_BITS, end << PAGE_BITS};
    const uint64_t bits = word_at(heap, record + SPAN_BITS);
    const uint8_t number = bits >> 16;
    const size_t size = number ? class_size(heap, sizes, number) : span_size(span);
    if (bits >> 24 & 3)
        regions_add(heap, (struct region){span, .kind = REGION_FREE});
    else if (!size || !regions_add(heap, (struct region){span, REGION_SLAB, span, size}) ||
             (number && regions_add_free_list(heap, word_at(heap, record + SPAN_OBJECTS), span,
                                              LONGEST_LIST) +
                                (uint16_t)bits !=
                            span_size(span) / size))
        regions_doubt(heap, "one of tcmalloc's spans does not agree with its own counts");
    return end;
}

static void add_central_caches(struct native_heap *heap, uintptr_t first)
{
    uintptr_t cache = first;
    for (uintptr_t number = 1; number < CLASSES && word_at(heap, cache) == number; number++) {
        const uint32_t used = word_at(heap, cache + CENTRAL_USED);
        for (uintptr_t i = 0; i < used && i < MOST_SLOTS; i++)
            regions_add_free_list(heap, word_at(heap, cache + CENTRAL_SLOTS + 16 * i), ANYWHERE,
                                  LONGEST_LIST);
        cache += CENTRAL_SIZE;
    }
    regions_add(heap, (struct region){{first, cache}, .kind = REGION_METADATA});
}

static void add_thread_cache(struct native_heap *heap, struct span locals, uintptr_t sizes)
{
    enum { CHECKED = 8 };
    for (; locals.start < locals.end; locals.start += 8) {
        const uintptr_t cache = word_at(heap, locals.start);
        size_t number = 1;
        while (cache && number < CLASSES && class_size(heap, sizes, number) &&
               (uint32_t)word_at(heap, cache + number * LIST_SIZE + LIST_BLOCK_SIZE) ==
                   class_size(heap, sizes, number))
            number++;
        if (number < CHECKED)
            continue;
        for (uintptr_t list = cache; list < cache + number * LIST_SIZE; list += LIST_SIZE)
            if (regions_add_free_list(heap, word_at(heap, list), ANYWHERE, LONGEST_LIST) !=
                (uint32_t)word_at(heap, list + LIST_LENGTH))
                regions_doubt(heap, "one of tcmalloc's lists of free blocks is damaged");
        return;
    }
}

void finders_tcmalloc(struct native_heap *heap)
{
    const uintptr_t in_sizes = regions_find_anchor(heap, SIZES_ANCHOR, is_in_size_table);
    const uintptr_t central =
        in_sizes ? regions_find_anchor(heap, CENTRAL_ANCHOR, is_first_central) : 0;
    const uintptr_t place = central ? regions_find_anchor(heap, TREE_ANCHOR, is_in_root) : 0;
    if (!place)
        return;
    const uintptr_t sizes = size_table_around(heap, in_sizes);
    const uintptr_t root =
        place - 8 * (regions_leaf_number(heap, word_at(heap, place), LEAF_BITS, first_page) - 1);
    /* Within a span, entries may be out of date. */
    for (uintptr_t i = 0, next = 0; i < ROOT_ENTRIES; i++) {
        const uintptr_t leaf = word_at(heap, root + 8 * i);
        struct span rest = {leaf, leaf ? leaf + (8 << LEAF_BITS) : 0};
        for (struct window_piece piece; window_next(&heap->window, &rest, &piece);)
            for (size_t at = 0; at < piece.count; at++) {
                const uintptr_t page = (i << LEAF_BITS) + (piece.address - leaf) / 8 + at;
                if (piece.words[at] && page >= next && first_page(heap, piece.words[at]) == page)
                    next = add_span(heap, piece.words[at], sizes);
            }
    }
    add_central_caches(heap, central);
    for (size_t i = 0; i < heap->threads.count; i++)
        add_thread_cache(heap, regions_thread_locals(heap, i), sizes);
}
