#include "inspect/walk.h"

#include "inspect/reading.h"
#include "types/dwarf_types.h"

enum { MOST_INNER_OBJECTS = 1 << 18, LOOKAHEAD = 8 };

static void take_block(struct walk *walk, uint32_t id, struct span block,
                       const struct walk_edge *edge, struct reading reading)
{
    enum { COLLECTOR_LINKS = 16 };
    const struct type *above = walk->view->paths.nodes.items[edge->node].type;
    struct type *type =
        reading.type ?: identify_shape(&walk->identifier, block, edge->address, &reading.is_guess);
    const uint32_t node =
        walk_claim(walk, id, block, edge->node,
                   edge->slot ? edge->slot->label
                   : above    ? above->class_step
                              : NULL,
                   reading.is_array ? type_array_of(walk_types(walk), type) : type,
                   reading.is_guess, reading.is_array && type->slots.count ? reading.count : 1);
    struct span rest = {block.start + reading.start, block.end};
    walk->hops -= walk->hops && node == edge->node;
    if (!type->size) {
        const uintptr_t links = reading.start ? rest.start - COLLECTOR_LINKS : rest.start;
        walk_queue_words(walk, (struct span){block.start, links}, NULL, node, WALK_UNTYPED, false);
        walk_queue_words(walk, (struct span){links, rest.start}, NULL, node, WALK_LINKED, false);
        walk_queue_words(walk, rest, NULL, node, WALK_UNTYPED, false);
        return;
    }
    if (reading.is_array && type->is_character && !reading.is_exact && !reading.is_guess &&
        span_size(block) <= GRAPH_LARGEST_HEADER &&
        identify_is_text(walk->view, block, block.start))
        return;
    const uintptr_t end = rest.start + type->size * (reading.is_array ? reading.count : 1);
    if (reading.is_array)
        walk_add_elements(walk, (struct span){rest.start, end}, type, node);
    else
        walk_add_object(walk, rest.start, type, node);
    if (!reading.is_array && type->tail.target && type->tail.target->slots.count)
        walk_add_array(walk, (struct span){rest.start + type->tail.offset, block.end}, &type->tail,
                       node);
    else if (!reading.is_array && !type->tail.target &&
             !heap_view_fits(walk->view, end - block.start, span_size(block)))
        walk_queue_words(walk, (struct span){end, block.end}, NULL, node, WALK_UNTYPED, false);
    else if (!reading.is_exact || reading.is_guess)
        walk_add_data(walk, (struct span){end, block.end}, node);
}

/* A pool hands out many objects from one block. They have no bytes of their own, but their types
 * lead on to other blocks. */
static void add_inner_object(struct walk *walk, struct span block, const struct walk_edge *edge)
{
    enum { SMALLEST_POOL = 256 };
    struct type *type = edge->slot->target;
    if (edge->slot->kind != SLOT_POINTER || edge->address == block.start ||
        span_size(block) < SMALLEST_POOL || walk->inner_objects.count > MOST_INNER_OBJECTS ||
        !dwarf_types_lay_out(walk_types(walk), type)->slots.count ||
        type->size > block.end - edge->address ||
        (*map_at(&walk->inner_objects, map_hash(edge->address) + (uintptr_t)type))++ ||
        !reading_is_plausible(walk, edge->address, type, 1))
        return;
    const uint32_t node = path_tree_child(&walk->view->paths, edge->node, edge->slot->label, type,
                                          !walk_is_sure(walk, edge->node));
    walk->view->paths.nodes.items[node].objects++;
    walk_add_object(walk, edge->address, type, node);
}

static void follow(struct walk *walk, struct walk_edge edge, enum walk_rank rank)
{
    struct span block;
    const uint32_t id = heap_view_find(walk->view, edge.address, &block);
    if (!id)
        return;
    if (bits_has(walk->is_done, id))
        path_tree_meet(&walk->view->paths, edge.node, walk->view->nodes[id]);
    struct reading reading = {0};
    if (rank <= WALK_TYPED) {
        if (!bits_has(walk->is_done, id))
            reading = reading_as_declared(walk, block, &edge);
        if (!reading.type) {
            add_inner_object(walk, block, &edge);
            if (!bits_has(walk->is_done, id))
                walk_queue_word(walk, edge.address, edge.slot, edge.node, WALK_UNTYPED, false);
            return;
        }
        /* A dead string may point to a block that is by now something else. */
        reading.is_exact &= walk->view->paths.nodes.items[edge.node].kind != SCAN_STACK;
        reading.is_guess |= !walk_is_sure(walk, edge.node) && !reading.type->is_polymorphic;
    } else if (bits_has(walk->is_done, id)) {
        return;
    } else {
        reading = reading_from_contents(walk, block, edge.slot && edge.address == block.start);
        walk->hops = edge.hops + 1;
    }
    take_block(walk, id, block, &edge, reading);
    walk->hops = 0;
}

void walk_add_block(struct walk *walk, const struct block_cursor *block, uint32_t node,
                    bool needs_type)
{
    const struct reading reading = reading_from_contents(walk, block->span, needs_type);
    if (!needs_type || (reading.type && reading.type->slots.count))
        take_block(walk, block->id, block->span,
                   &(struct walk_edge){block->span.start, .node = node}, reading);
}

static void prefetch(const struct walk *walk, uintptr_t address)
{
    struct target *target = walk->view->scan->target;
    block_index_prefetch(&walk->view->scan->blocks, address);
    if (target->view)
        __builtin_prefetch(target->view(target, address, 1));
}

void walk_drain(struct walk *walk, enum walk_rank last)
{
    struct target *target = walk->view->scan->target;
    for (enum walk_rank rank = 0; rank <= last && !target->is_gone;) {
        struct walk_queue *queue = &walk->queues[rank];
        if (queue->next == queue->edges.count) {
            queue->next = queue->edges.count = 0;
            rank++;
            continue;
        }
        if (queue->next + LOOKAHEAD < queue->edges.count)
            prefetch(walk, queue->edges.items[queue->next + LOOKAHEAD].address);
        follow(walk, queue->edges.items[queue->next++], rank);
        rank = 0;
    }
}

static void list_stream_buffers(struct walk *walk)
{
    enum { BUFFER_START = 56, BUFFER_END = 64, NEXT = 104, MOST_STREAMS = 1 << 12 };
    uintptr_t stream = walk_word_at(walk, walk->view->program->streams);
    for (int i = 0; stream && i < MOST_STREAMS; i++, stream = walk_word_at(walk, stream + NEXT)) {
        const uintptr_t start = walk_word_at(walk, stream + BUFFER_START);
        if (start)
            *map_at(&walk->stream_buffers, start) = walk_word_at(walk, stream + BUFFER_END) - start;
    }
}

void walk_start(struct walk *walk, struct heap_view *view)
{
    *walk = (struct walk){view,
                          {.view = view},
                          {.view = view},
                          .is_done =
                              memory_zeroed(view->scan->blocks.count / 64 + 1, sizeof(uint64_t))};
    list_stream_buffers(walk);
}

void walk_free(struct walk *walk)
{
    for (size_t i = 0; i < WALK_RANKS; i++)
        vector_free(&walk->queues[i].edges);
    identify_free(&walk->identifier);
    map_free(&walk->guesser.answers);
    map_free(&walk->inner_objects);
    map_free(&walk->stream_buffers);
    free(walk->is_done);
}
