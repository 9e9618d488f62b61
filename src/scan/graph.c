#include "scan/graph.h"

#include <string.h>

enum { LONGEST_EDGE = 5 };
/* In words. A smaller heap's index stays in the processor's cache anyway. */
enum { LOOKAHEAD = 64, LEAST_BLOCKS_TO_LOOK_AHEAD = 1 << 19 };

/* The distance from the last edge's block, its sign, and whether it is far; plus 1, to avoid 0. */
static uint8_t *write_edge(uint8_t *out, uint32_t last, uint32_t id, bool is_far)
{
    uint64_t number =
        (id < last ? (uint64_t)(last - id) << 2 | 2 : (uint64_t)(id - last) << 2) + is_far + 1;
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

static void read_block(struct graph *graph, const struct block_index *blocks, struct window *window,
                       const struct block_cursor *source)
{
    const size_t first = graph->bytes.count;
    uint32_t last = source->id;
    bool was_far = false;
    struct span rest = source->span, block;
    for (struct window_piece piece; window_next(window, &rest, &piece);) {
        if (!SCRATCH_RESERVE(blocks->scratch, &graph->bytes, piece.count * LONGEST_EDGE + 1))
            return;
        uint8_t *out = graph->bytes.items + graph->bytes.count;
        const size_t held =
            blocks->count < LEAST_BLOCKS_TO_LOOK_AHEAD ? 0 : (window->held.end - piece.address) / 8;
        for (size_t i = 0; i < piece.count; i++) {
            if (i + LOOKAHEAD < held && piece.words[i + LOOKAHEAD] >= BLOCK_TABLE_PAGE)
                block_index_prefetch(blocks, graph_untag(piece.words[i + LOOKAHEAD]));
            uintptr_t address = graph_untag(piece.words[i]);
            uint32_t id =
                address >= BLOCK_TABLE_PAGE ? block_index_find(blocks, address, &block) : 0;
            if (!id || id == source->id)
                continue;
            bool is_far = address - block.start > GRAPH_LARGEST_HEADER;
            if (id != last || (was_far && !is_far)) {
                out = write_edge(out, last, id, is_far);
                last = id;
                was_far = is_far;
            }
        }
        graph->bytes.count = (size_t)(out - graph->bytes.items);
    }
    if (graph->bytes.count > first) {
        graph->bytes.items[graph->bytes.count++] = 0;
        bits_add(graph->has_edges, source->id);
    }
}

void graph_read(struct graph *graph, const struct block_index *blocks, struct window *window)
{
    struct scratch *scratch = blocks->scratch;
    graph->has_edges = bits_new(scratch, blocks->count);
    graph->group_starts =
        scratch_get(scratch, (blocks->count / GRAPH_GROUP + 1) * sizeof(uint64_t));
    for (struct block_cursor cursor = {0};
         !scratch->has_failed && !window->target->is_gone && block_index_next(blocks, &cursor);) {
        if (cursor.id % GRAPH_GROUP == 0)
            graph->group_starts[cursor.id / GRAPH_GROUP] = graph->bytes.count;
        read_block(graph, blocks, window, &cursor);
    }
}

struct graph_edges graph_edges_of(const struct graph *graph, uint32_t id)
{
    static const uint8_t NONE = 0;
    if (!bits_has(graph->has_edges, id))
        return (struct graph_edges){&NONE, id, false};
    const char *next = (const char *)graph->bytes.items + graph->group_starts[id / GRAPH_GROUP];
    uint64_t before = graph->has_edges[id / 64] >> (id % 64 - id % GRAPH_GROUP);
    for (before &= (1UL << id % GRAPH_GROUP) - 1; before; before &= before - 1)
        next += strlen(next) + 1;
    return (struct graph_edges){(const uint8_t *)next, id, false};
}
