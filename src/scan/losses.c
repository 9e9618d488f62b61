#include "scan/losses.h"

unsigned losses_size_class(uint64_t size)
{
    enum { EXACT_BITS = 8, STEP_BITS = 4 };
    const uint64_t words = size / 8;
    if (words < 1 << EXACT_BITS)
        return (unsigned)words;
    const unsigned bits = 63 - (unsigned)__builtin_clzl(words);
    return (1 << EXACT_BITS) + ((bits - EXACT_BITS) << STEP_BITS) +
           (unsigned)(words >> (bits - STEP_BITS) & ((1 << STEP_BITS) - 1));
}

/* An earlier tree whose top is reached becomes a branch of this one. */
static void grow_tree(struct scan *scan, uint32_t top, uint64_t *is_placed)
{
    bits_add(is_placed, top);
    scan->parents[top] = 0;
    for (uint32_t id = top; id; id = id_queue_take(&scan->frontier)) {
        for (struct graph_edges edges = graph_edges_of(&scan->graph, id);
             graph_next_edge(&edges);) {
            bool is_new = !bits_has(is_placed, edges.id);
            if (scan_is_marked(scan, edges.id) || edges.id == top ||
                (!is_new && scan->parents[edges.id]))
                continue;
            if (is_new)
                id_queue_add(&scan->frontier, edges.id);
            bits_add(is_placed, edges.id);
            scan->parents[edges.id] = id;
        }
        scan_yield(scan, id);
    }
}

/* Whatever holds the top holds all that it reaches, be that in another tree. */
void losses_doubt(struct scan *scan, uint32_t top)
{
    bits_add(scan->is_probable, top);
    for (uint32_t id = top; id; id = id_queue_take(&scan->frontier)) {
        for (struct graph_edges edges = graph_edges_of(&scan->graph, id);
             graph_next_edge(&edges);) {
            if (losses_is_lost(scan, edges.id)) {
                bits_add(scan->is_probable, edges.id);
                id_queue_add(&scan->frontier, edges.id);
            }
        }
    }
}

struct tally {
    const struct loss_sites *sites;
    uint32_t *by_site, *by_size;
};

/* Adds `added` to the counts of trees like this one, and returns how many there are. */
static uint32_t count_alike(const struct scan *scan, const struct tally *tally, uint32_t top,
                            uint32_t added)
{
    bool is_only = false;
    uint32_t site = tally->sites ? tally->sites->site_of(tally->sites->context, top, &is_only) : 0;
    uint32_t of_size = tally->by_size[losses_size_class(block_index_size(&scan->blocks, top))] +=
        added;
    uint32_t of_site = site ? tally->by_site[site] += added : 0;
    return is_only || of_site > of_size ? of_site : of_size;
}

static bool is_top(const struct scan *scan, uint32_t id)
{
    return !scan_is_marked(scan, id) && !scan->parents[id];
}

void losses_judge(struct scan *scan, const struct loss_sites *sites)
{
    struct scratch *scratch = scan->target->scratch;
    if (scan->marked_count == scan->blocks.count)
        return;
    uint64_t *is_placed = bits_new(scratch, scan->blocks.count);
    const struct tally tally = {sites,
                                scratch_get(scratch, (sites ? sites->count : 1) * sizeof(uint32_t)),
                                scratch_get(scratch, SCAN_SIZE_CLASSES * sizeof(uint32_t))};
    if (!scan_is_sound(scan))
        return;
    for (uint32_t id = 1; id <= scan->blocks.count; id++)
        if (!scan_is_marked(scan, id) && !bits_has(is_placed, id))
            grow_tree(scan, id, is_placed);
    for (uint32_t id = 1; id <= scan->blocks.count; id++)
        if (is_top(scan, id) && !bits_has(scan->is_doubted, id))
            count_alike(scan, &tally, id, 1);
    for (uint32_t id = 1; id <= scan->blocks.count; id++)
        if (is_top(scan, id) && (!scan->is_confirmed ||
                                 count_alike(scan, &tally, id, 0) <= scan->roots.unseen_registers))
            losses_doubt(scan, id);
}
