#include "scan/block_index.h"

/* Room is left among the 32-bit numbers for the roots. */
#define MOST_BLOCKS (3U << 30)

static struct block_index_leaf *leaf_for(struct block_index *index, uintptr_t address)
{
    struct block_index_leaf ***leaves = &index->branches[block_table_branch_index(address)];
    *leaves = *leaves ?: scratch_get(index->scratch, BLOCK_TABLE_FAN * sizeof(void *));
    if (!*leaves)
        return NULL;
    struct block_index_leaf **leaf = &(*leaves)[block_table_leaf_index(address)];
    if (!*leaf && (*leaf = scratch_get(index->scratch, sizeof **leaf))) {
        (*leaf)->base = address - block_table_leaf_offset(address);
        SCRATCH_PUSH(index->scratch, &index->leaves, {*leaf});
    }
    return *leaf;
}

static bool is_huge(struct span block)
{
    return span_size(block) / 8 >= BLOCK_INDEX_HUGE;
}

/* Writes the entries of the pages up to the one that holds `limit`, where the next block starts.
 * Leaves that no block touches are passed over. */
static void write_pages(struct block_index *index, uintptr_t limit)
{
    const uintptr_t reached = is_huge(index->last) ? 0 : index->last.end;
    for (uintptr_t page = index->next_page; page <= limit;
         index->next_page = page += BLOCK_TABLE_PAGE) {
        if (!block_table_leaf_offset(page) && page >= reached) {
            if (limit == UINTPTR_MAX)
                return;
            page = limit - block_table_leaf_offset(limit);
        }
        struct block_index_leaf *leaf = leaf_for(index, page);
        if (!leaf)
            return;
        leaf->pages[block_table_leaf_offset(page) / BLOCK_TABLE_PAGE] = (struct block_index_page){
            index->count + 1, page < reached ? (uint32_t)((page - index->last.start) / 8) : 0};
    }
}

static void close_block(struct block_index *index)
{
    const struct span block = index->last;
    if (is_huge(block))
        SCRATCH_PUSH(index->scratch, &index->huge, {block, index->count});
    SCRATCH_PUSH(index->scratch, &index->cells,
                 {(uint32_t)(block.start % BLOCK_TABLE_PAGE / 8 << BLOCK_INDEX_SIZE_BITS |
                             (is_huge(block) ? BLOCK_INDEX_HUGE : span_size(block) / 8))});
}

void block_index_add(struct block_index *index, struct span block)
{
    if (block.start < index->last.end) {
        index->last.end = block.end > index->last.end ? block.end : index->last.end;
        return;
    }
    close_block(index);
    if (block.start >= index->next_page)
        write_pages(index, block.start);
    index->last = block;
    index->scratch->has_failed |= ++index->count > MOST_BLOCKS;
}

void block_index_finish(struct block_index *index)
{
    close_block(index);
    write_pages(index, UINTPTR_MAX);
    for (size_t i = 0; i < index->leaves.count; i++)
        index->leaves.items[i]->pages[BLOCK_TABLE_LEAF_PAGES].first =
            i + 1 < index->leaves.count ? index->leaves.items[i + 1]->pages[0].first
                                        : index->count + 1;
}

uint32_t block_index_find_huge(const struct block_index *index, uintptr_t address,
                               struct span *block)
{
    const struct block_index_huge *huge = SPANS_FIND(&index->huge, address);
    if (!huge)
        return 0;
    *block = huge->span;
    return huge->id;
}

static struct span span_in(const struct block_index *index, size_t leaf, size_t page, uint32_t id)
{
    const uint32_t cell = index->cells.items[id], words = cell & BLOCK_INDEX_HUGE;
    struct span block = {index->leaves.items[leaf]->base + page * BLOCK_TABLE_PAGE +
                             8 * (uintptr_t)(cell >> BLOCK_INDEX_SIZE_BITS),
                         0};
    block.end = block.start + 8 * (uintptr_t)words;
    if (words == BLOCK_INDEX_HUGE)
        block_index_find_huge(index, block.start, &block);
    return block;
}

struct span block_index_span(const struct block_index *index, uint32_t id)
{
    size_t leaf = 0, page = 0;
    for (size_t count = index->leaves.count, half; (half = count / 2); count -= half)
        leaf += index->leaves.items[leaf + half]->pages[0].first <= id ? half : 0;
    for (size_t half = BLOCK_TABLE_LEAF_PAGES / 2; half; half /= 2)
        page += index->leaves.items[leaf]->pages[page + half].first <= id ? half : 0;
    return span_in(index, leaf, page, id);
}

bool block_index_next(const struct block_index *index, struct block_cursor *cursor)
{
    if (cursor->id == index->count)
        return false;
    cursor->id++;
    while (index->leaves.items[cursor->leaf]->pages[cursor->page + 1].first <= cursor->id) {
        cursor->page = (cursor->page + 1) % BLOCK_TABLE_LEAF_PAGES;
        cursor->leaf += !cursor->page;
    }
    cursor->span = span_in(index, cursor->leaf, cursor->page, cursor->id);
    return true;
}
