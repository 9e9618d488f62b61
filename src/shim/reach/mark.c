#include "shim/reach/mark.h"

#include "shim/heap/sites.h"
#include "shim/loader/next.h"
#include "shim/reach/python_blocks.h"
#include "shim/stack/stacks.h"

#include <string.h>

enum { LONGEST_RUN = (1 << 24) - 1, FILTER_BITS = 20, PROGRESS_STEP = 1 << 20 };
enum { LARGEST_HEADER = 64 };

/* Where the words now being read come from: a block, or else an area. */
static uint32_t source;
static const struct root_area *area;

static root_list *roots;
static volatile uint32_t *progress;

/* Marked blocks, in the order found. Block 0 heads the list. */
static uint32_t last_found, last_read;

/* Text and numbers can look like pointers into a large block. So a block that is only pointed far
 * into waits here, with its `parent` and `run` set, in case a surer holder turns up. */
static SCRATCH_ARRAY(uint32_t) postponed;
static size_t postponed_taken;

static bool are_alike(const struct block *a, const struct block *b)
{
    return a->words == b->words && (!a->sample || !b->sample || graph_site(a) == graph_site(b));
}

static void enqueue(uint32_t id)
{
    graph.blocks[last_found].next = id;
    last_found = id;
}

static void hold(uint32_t id, uintptr_t pointer)
{
    struct block *block = &graph.blocks[id];
    const struct block *parent = &graph.blocks[source];
    if (!source)
        SCRATCH_PUSH(roots, {area, pointer, id, 0});
    bool is_in_run = source && are_alike(parent, block);
    block->root = source ? parent->root : (uint32_t)roots->count ?: 1;
    block->parent = is_in_run ? parent->parent : source;
    block->run = !is_in_run ? 1 : parent->run + (parent->run < LONGEST_RUN);
    enqueue(id);
}

/* glibc's pointers to a free chunk land in the last word of the block before it. */
static bool is_chunk_pointer(const struct block *block, uintptr_t address)
{
    return !source && area->is_allocators && !next.allocator_end &&
           address == graph_end(block) - 8 && address != block->start;
}

static bool postpone(uint32_t id)
{
    struct block *block = &graph.blocks[id];
    if (!block->run) {
        size_t count = postponed.count;
        SCRATCH_PUSH(&postponed, {id});
        block->run = postponed.count > count;
        block->parent = source;
    }
    return block->run;
}

/* Holds the first postponed block that is still unmarked, if there is one. */
static bool hold_postponed(void)
{
    while (postponed_taken < postponed.count) {
        uint32_t id = postponed.items[postponed_taken++];
        if (!graph.blocks[id].root) {
            source = graph.blocks[id].parent;
            hold(id, 0);
            return true;
        }
    }
    return false;
}

static void read_words(uintptr_t start, uintptr_t end)
{
    for (const uintptr_t *word = (const uintptr_t *)start; (uintptr_t)(word + 1) <= end; word++) {
        uintptr_t address = graph_untag(*word);
        uint32_t id = address ? graph_find(address) : 0;
        const struct block *block = &graph.blocks[id];
        if (!id || block->root || is_chunk_pointer(block, address))
            continue;
        if (!source || address - block->start <= LARGEST_HEADER || !postpone(id))
            hold(id, (uintptr_t)word);
    }
}

static void (*reader)(uintptr_t start, uintptr_t end);

static void read_in_steps(uintptr_t start, uintptr_t end)
{
    for (; end - start > 2 * PROGRESS_STEP && start < end; start += PROGRESS_STEP, ++*progress)
        reader(start, start + PROGRESS_STEP + sizeof(uintptr_t));
    reader(start, end);
    ++*progress;
}

static void read_block(uint32_t id, void (*read)(uintptr_t, uintptr_t))
{
    source = id;
    reader = read;
    graph_for_contents(&graph.blocks[id], read_in_steps);
}

static void read_area(const struct root_area *next_area, void (*read)(uintptr_t, uintptr_t))
{
    source = 0;
    area = next_area;
    reader = read;
    memory_map_for_touched((area->start + 7) & -8UL, area->end, area->is_shared, read_in_steps);
}

static void drain(void (*read)(uintptr_t, uintptr_t))
{
    while (last_read != last_found || hold_postponed()) {
        last_read = graph.blocks[last_read].next;
        __builtin_prefetch((const void *)graph.blocks[graph.blocks[last_read].next].start);
        read_block(last_read, read);
    }
}

/* A filter of the starts of unmarked blocks, and their span. */
static uint8_t *unmarked;
static uintptr_t unmarked_low, unmarked_span;

static size_t filter_slot(uintptr_t address)
{
    return address * 0x9e3779b97f4a7c15UL >> (64 - FILTER_BITS);
}

static bool list_unmarked(void)
{
    unmarked = scratch_get(1 << FILTER_BITS);
    for (uint32_t id = 1; id <= graph.count && unmarked; id++) {
        const struct block *block = &graph.blocks[id];
        if (block->root)
            continue;
        unmarked_low = unmarked_low ?: block->start;
        unmarked_span = block->start + 1 - unmarked_low;
        unmarked[filter_slot(block->start)] = true;
    }
    return unmarked_span;
}

static inline uint32_t unmarked_at(uintptr_t address)
{
    if (address - unmarked_low >= unmarked_span || !unmarked[filter_slot(address)])
        return 0;
    uint32_t id = graph_find(address);
    return graph.blocks[id].start == address && !graph.blocks[id].root ? id : 0;
}

static void read_integer(uintptr_t type, uintptr_t end)
{
    uintptr_t address = python_blocks_integer(type, end);
    uint32_t id = address && address == graph_untag(address) ? graph_find(address) : 0;
    if (id && !graph.blocks[id].root)
        hold(id, type);
}

/* Pointers that are unaligned or inverted. Chance makes many such, so they count only if they point
 * to a block's very start. `new T[0]` points just past a block that holds only the count, 0. */
static void read_disguised(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start, word; at + sizeof word <= end; at += sizeof word) {
        word = *(const uintptr_t *)at;
        if (python_blocks_is_integer_type(word))
            read_integer(at, end);
        uint32_t id = unmarked_at(~word), array = unmarked_at(word - 8);
        if (array && graph.blocks[array].words == 1 && !*(const uintptr_t *)(word - 8))
            id = array;
        if (id)
            hold(id, at);
        if (at + 2 * sizeof word > end)
            break;
        uintptr_t following = *(const uintptr_t *)(at + sizeof word);
        for (unsigned shift = 8; shift < 64 && (word || following); shift += 8)
            if ((id = unmarked_at(word >> shift | following << (64 - shift))))
                hold(id, at + shift / 8);
    }
}

/* tcmalloc's constructor keeps two blocks in memory that is no root. */
static bool is_allocators_own(uint32_t site)
{
    uint32_t id = sites_at(site)->node;
    if (!id || !next_is_allocator_code(stacks_node(id)->address))
        return false;
    while (stacks_node(id)->parent)
        id = stacks_node(id)->parent;
    return stacks_node(id)->module && modules_at(stacks_node(id)->module)->is_loader;
}

static void hold_allocators_own(void)
{
    static const struct root_area ALLOCATOR = {.kind = SCAN_MAPPING, .name = "allocator"};
    source = 0;
    area = &ALLOCATOR;
    for (uint32_t id = 1; id <= graph.count; id++)
        if (!graph.blocks[id].root && graph.blocks[id].sample &&
            is_allocators_own(graph_site(&graph.blocks[id])))
            hold(id, 0);
    drain(read_words);
}

static uint32_t tree_top;

/* An earlier tree whose top is reached becomes a branch of this one. */
static void read_lost(uintptr_t start, uintptr_t end)
{
    for (const uintptr_t *word = (const uintptr_t *)start; (uintptr_t)(word + 1) <= end; word++) {
        uint32_t id = graph_find(graph_untag(*word));
        struct block *block = &graph.blocks[id];
        if (!id || id == tree_top || (block->root && (block->root != GRAPH_LOST || block->parent)))
            continue;
        if (!block->root)
            enqueue(id);
        block->root = GRAPH_LOST;
        block->parent = source;
    }
}

void mark_all(const root_areas *areas, root_list *found, volatile uint32_t *counter)
{
    roots = found;
    progress = counter;
    for (size_t i = 0; i < areas->count; i++) {
        read_area(&areas->items[i], read_words);
        /* What the program's globals reach is theirs, even if a library points into it. */
        const struct root_area *following = i + 1 < areas->count ? area + 1 : NULL;
        if (!following || following->kind != area->kind ||
            (area->module == areas->items[0].module && following->module != area->module))
            drain(read_words);
    }
    hold_allocators_own();

    if (!list_unmarked())
        return;
    for (size_t i = 0; i < areas->count; i++)
        read_area(&areas->items[i], read_disguised);
    /* Those held so far are read in order of address, which is quicker than in order of marking. */
    uint32_t read_up_to = last_read;
    for (uint32_t id = 1; id <= graph.count; id++)
        if (graph.blocks[id].root)
            read_block(id, read_disguised);
    while (drain(read_words), read_up_to != last_found)
        read_block(read_up_to = graph.blocks[read_up_to].next, read_disguised);

    for (tree_top = 1; tree_top <= graph.count; tree_top++) {
        if (graph.blocks[tree_top].root)
            continue;
        graph.blocks[tree_top].root = GRAPH_LOST;
        enqueue(tree_top);
        drain(read_lost);
    }
}
