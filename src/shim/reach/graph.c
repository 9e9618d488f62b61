#include "shim/reach/graph.h"

#include "shim/base/os.h"

#include <sys/mman.h>

enum {
    GRANULES = 1 << (STARTS_LEAF_SHIFT - GRAPH_GRANULE_SHIFT),
    SMALLEST_SPARSE_BLOCK = 64 << 10, /* below this, reading is cheaper than asking the kernel */
};

struct graph graph;

static const mappings *memory;
static struct span readable; /* the part of the memory that the last block lay in */
static size_t capacity;
static bool is_unsuited;

static void count_block(uintptr_t start, size_t size)
{
    (void)start, (void)size;
    capacity++;
}

/* False for a block that was freed past the hooks, and has been unmapped since. */
static bool make_readable(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start; at < end; at = readable.end) {
        if (at >= readable.start && at < readable.end)
            continue;
        const struct mapping *mapping = memory_map_find(memory, at);
        if (!mapping)
            return false;
        /* Shared memory goes on changing under the scan. */
        is_unsuited |= mapping->is_shared || mapping->is_device;
        if (!mapping->is_readable)
            OS_CALL(SYS_mprotect, mapping->start, mapping->end - mapping->start, PROT_READ);
        readable = (struct span){mapping->start, mapping->end};
    }
    return true;
}

static void add_block(uintptr_t start, size_t size)
{
    struct block *last = &graph.blocks[graph.count];
    if (!make_readable(start, start + size))
        return;
    /* Blocks overlap if one of them was freed past the hooks. Joined, they keep all alive. */
    if (start >= graph_end(last))
        graph.blocks[++graph.count] = (struct block){.start = start, .words = size / 8};
    else if (start + size > graph_end(last))
        last->words = (start + size - last->start) / 8;
}

static struct graph_leaf *leaf_of(uintptr_t address)
{
    struct graph_leaf **leaves = &graph.leaves[starts_top_index(address)];
    if (!*leaves)
        *leaves = scratch_get(STARTS_LEVEL_SIZE * sizeof **leaves);
    return *leaves ? &(*leaves)[starts_leaf_index(address)] : NULL;
}

/* `first` is the first block that starts in its leaf. Returns the first of a later leaf. */
static uint32_t index_leaf(uint32_t first)
{
    const uintptr_t leaf_size = 1UL << STARTS_LEAF_SHIFT;
    uintptr_t base = graph.blocks[first].start & -leaf_size;
    struct graph_leaf *leaf = leaf_of(base);
    if (!leaf || !(leaf->last_before = scratch_get(GRANULES * sizeof(uint32_t))))
        return graph.count + 1;
    uint32_t id = first - 1;
    for (uintptr_t granule = 0; granule <= GRANULES; granule++) {
        while (graph.blocks[id + 1].start < base + (granule << GRAPH_GRANULE_SHIFT))
            id++;
        if (granule < GRANULES)
            leaf->last_before[granule] = id;
    }
    for (base += leaf_size; base < graph_end(&graph.blocks[id]) && (leaf = leaf_of(base));
         base += leaf_size)
        leaf->covering = id;
    return id + 1;
}

enum scan_obstacle graph_build(const mappings *map)
{
    memory = map;
    starts_for_each(count_block);
    graph.blocks =
        capacity < GRAPH_LOST - 2 ? scratch_get((capacity + 2) * sizeof(struct block)) : NULL;
    if (!graph.blocks)
        return SCAN_SHORT_OF_MEMORY;
    starts_for_each(add_block);
    graph.blocks[graph.count + 1].start = UINTPTR_MAX;
    for (uint32_t id = 1; id <= graph.count;)
        id = index_leaf(id);
    return scratch_has_failed() ? SCAN_SHORT_OF_MEMORY
           : is_unsuited        ? SCAN_UNSUITED_MEMORY
                                : SCAN_NO_OBSTACLE;
}

uint32_t graph_first_above(uintptr_t address)
{
    uint32_t low = 1;
    for (uint32_t high = graph.count + 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (graph_end(&graph.blocks[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void graph_for_contents(const struct block *block, void (*visit)(uintptr_t start, uintptr_t end))
{
    if (8 * (uint64_t)block->words < SMALLEST_SPARSE_BLOCK)
        visit(block->start, graph_end(block));
    else
        memory_map_for_touched(block->start, graph_end(block), false, visit);
}
