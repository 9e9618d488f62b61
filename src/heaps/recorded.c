#include "heaps/recorded.h"

#include "common/scan/block_table.h"
#include "heaps/pymalloc.h"

#include <stddef.h>
#include <string.h>

/* glibc reserves this much, aligned alike, for each heap of a thread's arena. */
enum { ARENA_HEAP_SIZE = 64 << 20, LARGEST_HEAP_HEAD = 128 };
enum { MOST_POOL_ITEMS = 1 << 28, LARGEST_CHUNK_SHIFT = 20, LARGEST_ITEM = 256 };

void recorded_read_pool(struct window *window, const struct guide_pool *pool, size_t size,
                        void (*visit)(void *context, const void *item), void *context)
{
    struct target *target = window->target;
    uint32_t count;
    uintptr_t chunk = 0, item[LARGEST_ITEM / 8];
    if (pool->item_size != size || size > sizeof item || pool->chunk_shift > LARGEST_CHUNK_SHIFT ||
        !target_read(target, pool->count, &count, sizeof count) || count > MOST_POOL_ITEMS)
        return;
    window_forget(window);
    for (uint32_t id = 1; id <= count && !target->is_gone; id++) {
        uint32_t index = id & ((1U << pool->chunk_shift) - 1);
        if ((id == 1 || !index) &&
            (!target_read(target, pool->chunks + 8 * (id >> pool->chunk_shift), &chunk, 8) ||
             !chunk))
            return;
        window_copy(window, chunk + index * size, item, size);
        visit(context, item);
    }
}

/* The allocator's free lists and freed blocks point to blocks that the program may have lost, so
 * its memory is no root. What is in doubt is left as the program's: that can hide a leak, but makes
 * up none. */
struct ownership {
    struct recorded_heap *heap;
    span_set programs;
};

static void note_owner(void *context, const void *item)
{
    struct ownership *ownership = context;
    const struct guide_range *range = item;
    span_set_add(ownership->heap->table.target->scratch,
                 range->tag == GUIDE_ALLOCATORS ? &ownership->heap->allocators
                                                : &ownership->programs,
                 range->span);
}

/* glibc maps memory past the hooks, but begins each heap with this head. */
static struct span arena_heap_at(struct window *window, struct span place)
{
    struct {
        uintptr_t arena, previous, size, writable_size;
    } head;
    window_copy(window, place.start, &head, sizeof head);
    bool is_heap = head.arena >= ARENA_HEAP_SIZE && head.arena % ARENA_HEAP_SIZE &&
                   head.arena % ARENA_HEAP_SIZE <= LARGEST_HEAP_HEAD &&
                   head.previous % ARENA_HEAP_SIZE == 0 && head.size &&
                   head.size % window->target->page_size == 0 && head.size <= head.writable_size &&
                   head.writable_size <= ARENA_HEAP_SIZE;
    return span_overlap(place,
                        (struct span){place.start, is_heap ? place.start + head.writable_size : 0});
}

static void add_glibcs_memory(struct recorded_heap *heap, const span_set *programs)
{
    struct target *target = heap->table.target;
    struct span rest = {heap->guide->first_break, 0}, part;
    if (rest.start && target_read(target, heap->guide->break_variable, &rest.end, sizeof rest.end))
        while (span_set_next_outside(programs, &rest, &part))
            span_set_add(target->scratch, &heap->allocators, part);
    heap->table.is_scattered = true;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        rest = mapping->span;
        rest.start += -rest.start & (ARENA_HEAP_SIZE - 1);
        for (; !mapping->inode && mapping->is_writable && !span_is_empty(rest);
             rest.start += ARENA_HEAP_SIZE)
            span_set_add(target->scratch, &heap->allocators, arena_heap_at(&heap->table, rest));
    }
    heap->table.is_scattered = false;
}

static void find_allocators_memory(struct recorded_heap *heap)
{
    struct ownership ownership = {heap, {0}};
    heap->allocators.count = 0;
    recorded_read_pool(&heap->table, &heap->guide->owners, sizeof(struct guide_range), note_owner,
                       &ownership);
    span_set_normalize(&ownership.programs);
    if (heap->guide->is_glibc)
        add_glibcs_memory(heap, &ownership.programs);
    span_set_normalize(&heap->allocators);
}

static __attribute__((noinline)) void visit_gap(struct recorded_heap *heap, uintptr_t end)
{
    struct span rest = {heap->done, end}, part;
    while (span_set_next_outside(&heap->allocators, &rest, &part))
        pymalloc_walk(&heap->pools, heap->guide->python.pool_size, part, heap->visitor);
    const struct span *around = SPANS_FIND(&heap->allocators, end);
    heap->plain = around ? *around : (struct span){0, 0};
}

static inline void visit_block(struct recorded_heap *heap, uintptr_t start, size_t words)
{
    if (start > heap->done && start > heap->plain.end)
        visit_gap(heap, start);
    const struct span block = {start, start + 8 * words};
    heap->visitor->block(heap->visitor->context, block);
    heap->done = block.end > heap->done ? block.end : heap->done;
}

/* The place that a walk through one leaf has reached. */
struct leaf_walk {
    struct recorded_heap *heap;
    uintptr_t base;
    size_t page;          /* whose large block comes next */
    uintptr_t long_start; /* of a block whose digits are still to come, or 0 */
    size_t long_words, digits;
};

static inline void visit_large_below(struct leaf_walk *walk, uintptr_t limit)
{
    for (; walk->page < BLOCK_TABLE_LEAF_PAGES; walk->page++) {
        uint64_t word = walk->heap->pages[walk->page];
        uintptr_t start = walk->base + walk->page * BLOCK_TABLE_PAGE + word % BLOCK_TABLE_PAGE;
        if (start > limit)
            return;
        if (word >= BLOCK_TABLE_PAGE)
            visit_block(walk->heap, start & -8UL, word / BLOCK_TABLE_PAGE % (1UL << 44));
    }
}

static inline void visit_small(struct leaf_walk *walk, uintptr_t start, size_t words)
{
    visit_large_below(walk, start);
    if (words)
        visit_block(walk->heap, start, words);
}

static inline void read_byte(struct leaf_walk *walk, uintptr_t address, unsigned code)
{
    if (code >= BLOCK_TABLE_DIGIT) {
        /* Digits stay behind when their block is freed. */
        if (walk->long_start + BLOCK_TABLE_GRANULE * (walk->digits + 1) != address)
            return;
        walk->long_words |= (size_t)(code - BLOCK_TABLE_DIGIT) << 7 * walk->digits++;
        if (walk->digits == BLOCK_TABLE_DIGITS) {
            visit_small(walk, walk->long_start, walk->long_words);
            walk->long_start = 0;
        }
    } else if (code < BLOCK_TABLE_LONG) {
        visit_small(walk, address, code);
    } else if (code >= BLOCK_TABLE_EARLY) {
        visit_small(walk, address - 8, block_table_early_words(code));
    } else if (code == BLOCK_TABLE_LONG) {
        walk->long_start = address;
        walk->long_words = walk->digits = 0;
    } else {
        visit_small(walk, address, (code - BLOCK_TABLE_LONG) & 1);
        visit_small(walk, address + 8, (code - BLOCK_TABLE_LONG) >> 1);
    }
}

static void walk_leaf(struct recorded_heap *heap, uintptr_t base, uintptr_t bytes, uintptr_t pages)
{
    struct leaf_walk walk = {heap, base, .page = pages ? 0 : BLOCK_TABLE_LEAF_PAGES};
    if (pages)
        window_copy(&heap->table, pages, heap->pages, BLOCK_TABLE_LEAF_PAGES * sizeof *heap->pages);
    struct span rest = {bytes, bytes ? bytes + BLOCK_TABLE_LEAF_BYTES : 0};
    for (struct window_piece piece; window_next(&heap->table, &rest, &piece);) {
        uintptr_t address = base + (piece.address - bytes) * BLOCK_TABLE_GRANULE;
        for (size_t i = 0; i < piece.count; i++, address += 8 * BLOCK_TABLE_GRANULE) {
            for (uint64_t codes = piece.words[i]; codes;) {
                unsigned shift = (unsigned)__builtin_ctzl(codes) & -8U;
                read_byte(&walk, address + shift / 8 * BLOCK_TABLE_GRANULE, codes >> shift & 0xff);
                codes &= ~(0xffUL << shift);
            }
        }
    }
    visit_large_below(&walk, UINTPTR_MAX);
}

/* While realloc moves a block, neither place is in the table, and the old one has its pointers. */
static void visit_moves(struct recorded_heap *heap)
{
    struct guide_move moves[GUIDE_MOVES];
    if (!target_read(heap->table.target, heap->guide_address + offsetof(struct guide, moves), moves,
                     sizeof moves))
        return;
    for (size_t i = 0; i < GUIDE_MOVES; i++)
        if (moves[i].block.start && !span_is_empty(moves[i].block))
            heap->visitor->other(heap->visitor->context, moves[i].block);
}

static void walk(struct heap *base, const struct heap_visitor *visitor)
{
    struct recorded_heap *heap = (struct recorded_heap *)base;
    if (!heap->directory || !heap->branch || !heap->pages)
        return;
    heap->visitor = visitor;
    heap->done = 0;
    heap->plain = (struct span){0, 0};
    window_forget(&heap->table);
    window_forget(&heap->pools);
    find_allocators_memory(heap);
    visit_moves(heap);
    window_copy(&heap->table, heap->guide->block_table, heap->directory, BLOCK_TABLE_FAN * 8);
    for (uintptr_t top = 0; top < BLOCK_TABLE_FAN; top++) {
        if (!heap->directory[top])
            continue;
        const uintptr_t *bytes = heap->branch, *pages = heap->branch + BLOCK_TABLE_FAN;
        window_copy(&heap->table, heap->directory[top], heap->branch,
                    sizeof(struct block_table_branch));
        for (uintptr_t leaf = 0; leaf < BLOCK_TABLE_FAN; leaf++)
            if (bytes[leaf] || pages[leaf])
                walk_leaf(heap, (top << BLOCK_TABLE_FAN_BITS | leaf) << BLOCK_TABLE_LEAF_SHIFT,
                          bytes[leaf], pages[leaf]);
    }
    visit_gap(heap, 1UL << (BLOCK_TABLE_LEAF_SHIFT + 2 * BLOCK_TABLE_FAN_BITS));
}

void recorded_heap_start(struct recorded_heap *heap, struct target *target,
                         const struct guide *guide, uintptr_t guide_address)
{
    *heap = (struct recorded_heap){
        .heap = {walk, guide->is_glibc},
        .guide = guide,
        .guide_address = guide_address,
        .table = {.target = target},
        .pools = {.target = target},
        .directory = scratch_get(target->scratch, BLOCK_TABLE_FAN * 8),
        .branch = scratch_get(target->scratch, sizeof(struct block_table_branch)),
        .pages = scratch_get(target->scratch, BLOCK_TABLE_LEAF_PAGES * 8),
    };
}
