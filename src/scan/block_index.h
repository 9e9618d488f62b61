/* The blocks of a heap in order of address, and the way from a pointer to its block. Ids count from
 * 1. It takes four bytes for a block and eight for a page, so that a scan stays far smaller than
 * the heap. */
#pragma once

#include "common/scan/block_table.h"
#include "target/spans.h"

/* A cell has a block's offset in its page above its size, both in words. */
enum { BLOCK_INDEX_SIZE_BITS = 23, BLOCK_INDEX_HUGE = (1 << BLOCK_INDEX_SIZE_BITS) - 1 };

struct block_index_leaf {
    uintptr_t base;
    struct block_index_page {
        uint32_t first; /* the first block that starts in this page or later */
        uint32_t
            reach; /* words back to the start of the block before that, if it reaches this page */
    } pages[BLOCK_TABLE_LEAF_PAGES + 1];
};

struct block_index_huge {
    struct span span;
    uint32_t id;
};

/* Set `scratch`, and zero the rest. */
struct block_index {
    struct scratch *scratch;
    uint32_t count;
    SCRATCH_ARRAY(uint32_t) cells;
    SCRATCH_ARRAY(struct block_index_leaf *) leaves;
    SCRATCH_ARRAY(struct block_index_huge) huge; /* too large for a cell, and in no page's reach */
    struct block_index_leaf **branches[BLOCK_TABLE_FAN];

    struct span last;    /* the block that is being added */
    uintptr_t next_page; /* whose entry is still to be written */
};

/* In order of address. Blocks overlap if one was freed past the hooks or while it was being listed.
 * They are then joined, which keeps all alive. */
void block_index_add(struct block_index *index, struct span block);
void block_index_finish(struct block_index *index);

uint32_t block_index_find_huge(const struct block_index *index, uintptr_t address,
                               struct span *block);

/* Or NULL. */
static inline const struct block_index_page *block_index_page_at(const struct block_index *index,
                                                                 uintptr_t address)
{
    struct block_index_leaf *const *leaves = index->branches[block_table_branch_index(address)];
    const struct block_index_leaf *leaf = leaves ? leaves[block_table_leaf_index(address)] : NULL;
    return leaf ? &leaf->pages[block_table_leaf_offset(address) / BLOCK_TABLE_PAGE] : NULL;
}

/* The block that `address` points to or into, or 0. The address has no tag. */
static inline uint32_t block_index_find(const struct block_index *index, uintptr_t address,
                                        struct span *block)
{
    const struct block_index_page *page = block_index_page_at(index, address);
    if (page) {
        const uint32_t *cells = index->cells.items;
        const uint32_t highest =
            (uint32_t)(address % BLOCK_TABLE_PAGE / 8) << BLOCK_INDEX_SIZE_BITS | BLOCK_INDEX_HUGE;
        uint32_t id = page->first - 1;
        for (uint32_t count = page[1].first - id, half; (half = count / 2); count -= half)
            id += cells[id + half] <= highest ? half : 0;
        const uintptr_t base = address & -(uintptr_t)BLOCK_TABLE_PAGE;
        const uintptr_t words = cells[id] & BLOCK_INDEX_HUGE;
        block->start = id >= page->first
                           ? base + 8 * (uintptr_t)(cells[id] >> BLOCK_INDEX_SIZE_BITS)
                           : base - 8 * (uintptr_t)page->reach;
        block->end = block->start + 8 * words;
        if (address < block->end && (id >= page->first || page->reach) && words != BLOCK_INDEX_HUGE)
            return id;
    }
    return index->huge.count ? block_index_find_huge(index, address, block) : 0;
}

/* In a large heap, finding a block mostly waits for memory. This asks for it ahead of time.
 * Unless it is inlined early, GCC takes it to have no effect and drops the call. */
static inline __attribute__((always_inline)) void
block_index_prefetch(const struct block_index *index, uintptr_t address)
{
    const struct block_index_page *page = block_index_page_at(index, address);
    if (!page)
        return;
    enum { CELLS_PER_LINE = 16 };
    for (uint32_t id = page->first; id < page[1].first + CELLS_PER_LINE - 1; id += CELLS_PER_LINE)
        __builtin_prefetch(index->cells.items + id);
}

/* Slower than the others. */
struct span block_index_span(const struct block_index *index, uint32_t id);

static inline uint64_t block_index_size(const struct block_index *index, uint32_t id)
{
    uint64_t words = index->cells.items[id] & BLOCK_INDEX_HUGE;
    return words == BLOCK_INDEX_HUGE ? span_size(block_index_span(index, id)) : 8 * words;
}

/* Zeroed, it stands before the first block. */
struct block_cursor {
    uint32_t id;
    struct span span;
    size_t leaf, page;
};

bool block_index_next(const struct block_index *index, struct block_cursor *cursor);
