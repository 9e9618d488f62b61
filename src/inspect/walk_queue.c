#include "inspect/walk_queue.h"

#include "scan/mark.h"
#include "util/progress.h"

enum { NEAR_HOPS = 4 };

bool walk_may_step(struct walk *walk, uintptr_t address)
{
    struct span block;
    if (!walk->is_sought)
        return true;
    const bool may_step = walk->steps < WALK_WHOLE_STEPS ||
                          (walk->steps < WALK_MOST_STEPS &&
                           bits_has(walk->is_sought, heap_view_find(walk->view, address, &block)));
    walk->steps += may_step;
    return may_step;
}

void walk_push(struct walk *walk, enum walk_rank rank, struct walk_edge edge)
{
    struct walk_queue *queue = &walk->queues[rank];
    if (!walk_may_step(walk, edge.address))
        return;
    if (queue->edges.count == queue->edges.capacity && queue->next > queue->edges.count / 2) {
        queue->edges.count -= queue->next;
        memmove(queue->edges.items, queue->edges.items + queue->next,
                queue->edges.count * sizeof(edge));
        queue->next = 0;
    }
    vector_push(&queue->edges, edge);
}

/* A freed chunk's links to other free chunks stay behind in the block that is made of it. They
 * point to headers, and so to the last word of the block before. */
void walk_queue_word(struct walk *walk, uintptr_t word, const struct slot *slot, uint32_t node,
                     enum walk_rank rank, bool drops_links)
{
    struct span block;
    const uint32_t id = heap_view_find(walk->view, word, &block);
    if (!id)
        return;
    if (bits_has(walk->is_done, id)) {
        path_tree_meet(&walk->view->paths, node, walk->view->nodes[id]);
        return;
    }
    const uintptr_t address = graph_untag(word);
    const bool is_link = address == block.end - 8 && address != block.start &&
                         walk->view->scan->heap->has_chunk_pointers;
    if (is_link && drops_links)
        return;
    if (rank < WALK_FAR && !mark_is_near_start(block, address))
        rank = WALK_FAR;
    /* In a web of objects, any variable leads to nearly everything in the end. */
    if (rank == WALK_UNTYPED && walk->hops > NEAR_HOPS && !walk->view->program->python.integer_type)
        rank = WALK_REMOTE;
    walk_push(walk, is_link ? WALK_LINKED : rank,
              (struct walk_edge){address, slot, node, .hops = walk->hops});
}

void walk_queue_words(struct walk *walk, struct span span, const struct slot *slot, uint32_t node,
                      enum walk_rank rank, bool drops_links)
{
    enum { LONG_SPAN = 4 * PEEK_PAGE };
    const struct span bounds = walk->view->bounds;
    if (span_size(span) >= LONG_SPAN) {
        /* The window passes over pages that were never written. */
        for (struct window_piece piece; window_next(&walk->view->scan->window, &span, &piece);)
            for (size_t i = 0; i < piece.count; i++)
                if (span_holds(bounds, graph_untag(piece.words[i])))
                    walk_queue_word(walk, piece.words[i], slot, node, rank, drops_links);
        return;
    }
    for (uintptr_t at = (span.start + 7) & -8UL; at + 8 <= span.end; at += 8) {
        const uintptr_t word = walk_word_at(walk, at);
        if (span_holds(bounds, graph_untag(word)))
            walk_queue_word(walk, word, slot, node, rank, drops_links);
    }
}

void walk_add_data(struct walk *walk, struct span span, uint32_t node)
{
    if (span_size(span) >= sizeof(uintptr_t))
        walk_queue_words(walk, span, NULL, node, WALK_FAR, walk_is_sure(walk, node));
}

void walk_add_word(struct walk *walk, uintptr_t word, uint32_t node)
{
    walk_queue_word(walk, word, NULL, node, WALK_UNTYPED, false);
}

void walk_add_pointer(struct walk *walk, uintptr_t value, const struct slot *slot, uint32_t node)
{
    if (slot->kind != SLOT_OWNER && slot->kind != SLOT_POINTER)
        walk_queue_word(walk, value, slot, node, WALK_UNTYPED, false);
    else if (span_holds(walk->view->bounds, graph_untag(value)))
        walk_push(walk, slot->kind == SLOT_OWNER ? WALK_OWNED : WALK_POINTED,
                  (struct walk_edge){graph_untag(value), slot, node, .used = 0});
}

uint32_t walk_claim(struct walk *walk, uint32_t id, struct span block, uint32_t parent,
                    const char *label, const struct type *type, bool is_guess, uint64_t objects)
{
    struct path_tree *paths = &walk->view->paths;
    const uint32_t index = path_tree_child(paths, parent, label, type, is_guess);
    struct path_node *node = &paths->nodes.items[index];
    node->blocks++;
    node->links += index == parent;
    node->bytes += span_size(block);
    node->objects += objects;
    node->example = block.start;
    walk->view->nodes[id] = index;
    bits_add(walk->is_done, id);
    if (++walk->done_count % (1 << 16) == 0)
        progress_step(walk->done_count, walk->view->scan->blocks.count);
    return index;
}
