#include "inspect/walk.h"

#include "scan/mark.h"
#include "types/containers.h"
#include "types/dwarf_types.h"
#include "util/progress.h"

enum { LARGE_BLOCK = 128 << 10, NEAR_HOPS = 4 };
enum { CHECKED_ELEMENTS = 16, MOST_INNER_OBJECTS = 1 << 18, DEQUE_BUFFER = 512, LOOKAHEAD = 8 };

/* How a block is to be read. */
struct reading {
    struct type *type;
    bool is_array, is_guess;
    bool is_exact;  /* Nothing behind the object or the elements is in use. */
    uint64_t start; /* Of the object, in the block. */
    uint64_t count;
};

static struct types *types_of(const struct walk *walk)
{
    return &walk->view->program->types;
}

static uintptr_t word_at(const struct walk *walk, uintptr_t address)
{
    return peek_word(walk->view->peek, address);
}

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

static void push(struct walk *walk, enum walk_rank rank, struct walk_edge edge)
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
static void add_word(struct walk *walk, uintptr_t word, const struct slot *slot, uint32_t node,
                     enum walk_rank rank, bool drops_links)
{
    struct span block;
    const uint32_t id = heap_view_find(walk->view, word, &block);
    if (!id || bits_has(walk->is_done, id))
        return;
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
    push(walk, is_link ? WALK_LINKED : rank,
         (struct walk_edge){address, slot, node, .hops = walk->hops});
}

static void add_words(struct walk *walk, struct span span, const struct slot *slot, uint32_t node,
                      enum walk_rank rank, bool drops_links)
{
    enum { LONG_SPAN = 4 * PEEK_PAGE };
    const struct span bounds = walk->view->bounds;
    if (span_size(span) >= LONG_SPAN) {
        /* The window passes over pages that were never written. */
        for (struct window_piece piece; window_next(&walk->view->scan->window, &span, &piece);)
            for (size_t i = 0; i < piece.count; i++)
                if (span_holds(bounds, graph_untag(piece.words[i])))
                    add_word(walk, piece.words[i], slot, node, rank, drops_links);
        return;
    }
    for (uintptr_t at = (span.start + 7) & -8UL; at + 8 <= span.end; at += 8) {
        const uintptr_t word = word_at(walk, at);
        if (span_holds(bounds, graph_untag(word)))
            add_word(walk, word, slot, node, rank, drops_links);
    }
}

static bool is_sure(const struct walk *walk, uint32_t node)
{
    return !walk->view->paths.nodes.items[node].is_guess;
}

static void add_data(struct walk *walk, struct span span, uint32_t node)
{
    if (span_size(span) >= sizeof(uintptr_t))
        add_words(walk, span, NULL, node, WALK_FAR, is_sure(walk, node));
}

void walk_add_word(struct walk *walk, uintptr_t word, uint32_t node)
{
    add_word(walk, word, NULL, node, WALK_UNTYPED, false);
}

void walk_add_pointer(struct walk *walk, uintptr_t value, const struct slot *slot, uint32_t node)
{
    if (slot->kind != SLOT_OWNER && slot->kind != SLOT_POINTER)
        add_word(walk, value, slot, node, WALK_UNTYPED, false);
    else if (span_holds(walk->view->bounds, graph_untag(value)))
        push(walk, slot->kind == SLOT_OWNER ? WALK_OWNED : WALK_POINTED,
             (struct walk_edge){graph_untag(value), slot, node, .used = 0});
}

/* What follows the end of a text is left over from the memory's last use. */
static bool holds_only_text(const struct walk *walk, struct span span)
{
    uintptr_t at = span.start;
    uint8_t byte = 0;
    struct span block;
    while (at < span.end && (byte = *peek_at(walk->view->peek, at)) >= ' ' && byte <= '~')
        at++;
    return at > span.start && (at == span.end || !byte) &&
           (span.start % 8 || !heap_view_find(walk->view, word_at(walk, span.start), &block) ||
            at - span.start < 3);
}

static void add_elements(struct walk *walk, struct span span, struct type *element, uint32_t node)
{
    if (!dwarf_types_lay_out(types_of(walk), element)->slots.count || !element->size) {
        add_data(walk, span, node);
        return;
    }
    /* Most of a large table may never have been written to, and reading would map its pages. */
    struct target *target = walk->view->scan->target;
    while (span_size(span) >= element->size) {
        const struct span part = span_size(span) > LARGE_BLOCK
                                     ? target->methods->first_written(target, span, SIZE_MAX / 2)
                                     : span;
        if (span_is_empty(part))
            return;
        span.start += (part.start - span.start) / element->size * element->size;
        for (; span.start < part.end && span_size(span) >= element->size;
             span.start += element->size)
            walk_add_object(walk, span.start, element, node);
    }
    add_data(walk, span, node);
}

static void add_array(struct walk *walk, struct span span, const struct slot *slot, uint32_t node)
{
    struct path_tree *paths = &walk->view->paths;
    if (slot->target->slots.count) {
        node = path_tree_child(paths, node, slot->label, NULL, !is_sure(walk, node));
        paths->nodes.items[node].objects += span_size(span) / slot->target->size;
    }
    add_elements(walk, span, slot->target, node);
}

static void add_vector(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t node)
{
    const uintptr_t start = word_at(walk, place), end = word_at(walk, place + 8);
    const uint64_t used = (end - start) / slot->target->size;
    if (start <= end && end <= word_at(walk, place + 16) && used <= UINT32_MAX)
        push(walk, WALK_OWNED, (struct walk_edge){start, slot, node, .used = used});
    else
        add_words(walk, (struct span){place, place + slot->size}, NULL, node, WALK_UNTYPED, false);
}

static uint32_t claim(struct walk *walk, uint32_t id, struct span block, uint32_t parent,
                      const char *label, const struct type *type, bool is_guess, uint64_t objects)
{
    struct path_tree *paths = &walk->view->paths;
    const uint32_t index = path_tree_child(paths, parent, label, type, is_guess);
    struct path_node *node = &paths->nodes.items[index];
    node->blocks++;
    node->bytes += span_size(block);
    node->objects += objects;
    node->example = block.start;
    walk->view->nodes[id] = index;
    bits_add(walk->is_done, id);
    if (++walk->done_count % (1 << 16) == 0)
        progress_step(walk->done_count, walk->view->scan->blocks.count);
    return index;
}

/* A map of buffers, its size, and two iterators: each an element, its buffer's two ends, and the
 * buffer's place in the map. Only the elements between the iterators are in use. */
static void add_deque(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t parent)
{
    uintptr_t words[10];
    peek_copy(walk->view->peek, place, words, sizeof(words));
    struct type *element = slot->target;
    const uint64_t count = element->size < DEQUE_BUFFER ? DEQUE_BUFFER / element->size : 1;
    const bool is_guess = !is_sure(walk, parent);
    struct span map, buffer;
    uint32_t id = heap_view_find(walk->view, words[0], &map);
    if (!id || bits_has(walk->is_done, id) || !span_holds(map, words[5]) ||
        !span_holds(map, words[9]) || words[5] > words[9]) {
        add_words(walk, (struct span){place, place + slot->size}, NULL, parent, WALK_UNTYPED,
                  false);
        return;
    }
    claim(walk, id, map, parent, slot->label, type_named(types_of(walk), "std::deque map", 0, 0),
          is_guess, 1);
    for (uintptr_t entry = words[5]; entry <= words[9]; entry += 8) {
        id = heap_view_find(walk->view, word_at(walk, entry), &buffer);
        if (!id || bits_has(walk->is_done, id))
            continue;
        const struct span used = {entry == words[5] ? words[2] : buffer.start,
                                  entry == words[9] ? words[6]
                                                    : buffer.start + count * element->size};
        add_elements(walk, span_overlap(used, buffer), element,
                     claim(walk, id, buffer, parent, slot->label,
                           type_array_of(types_of(walk), element), is_guess, count));
    }
}

static void add_counted(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t node)
{
    push(walk, WALK_OWNED,
         (struct walk_edge){word_at(walk, place), slot, node,
                            .used = word_at(walk, place + slot->count_distance)});
}

/* The elements lie below the control bytes, in reverse. A byte's top bit marks an empty one. */
static void add_swiss_table(struct walk *walk, uintptr_t place, const struct slot *slot,
                            uint32_t parent)
{
    enum { EMPTY = 0x80 };
    struct type *element = dwarf_types_lay_out(types_of(walk), slot->target);
    const uintptr_t control = word_at(walk, place);
    const uint64_t count = word_at(walk, place + slot->count_distance) + 1;
    struct span block;
    const uint32_t id = heap_view_find(walk->view, control, &block);
    if (!id || bits_has(walk->is_done, id) || !span_holds(block, control) ||
        count > block.end - control || count > (control - block.start) / element->size) {
        add_word(walk, control, slot, parent, WALK_UNTYPED, false);
        return;
    }
    const uint32_t node =
        claim(walk, id, block, parent, slot->label, type_array_of(types_of(walk), element),
              !is_sure(walk, parent), count);
    for (uint64_t i = 0; i < count; i++)
        if (!(*peek_at(walk->view->peek, control + i) & EMPTY))
            walk_add_object(walk, control - (i + 1) * element->size, element, node);
    add_data(walk, (struct span){block.start, control}, node);
}

static bool links_to_itself(const struct type *type)
{
    for (size_t i = 0; i < type->slots.count; i++)
        if (type->slots.items[i].target == type)
            return true;
    return false;
}

/* Whether the pointer is a list's tail, just behind its head. Followed together, each would be
 * given half of the list. */
static bool is_tail(struct walk *walk, const struct type *type, const struct slot *slot)
{
    if (slot == type->slots.items || slot->kind != SLOT_POINTER || slot[-1].kind != SLOT_POINTER)
        return false;
    struct type *element = slot[-1].target;
    const struct type *own = slot->target;
    return element != type &&
           (own == element ||
            (!own->is_record && own->slots.count == 1 && own->slots.items->target == element)) &&
           links_to_itself(dwarf_types_lay_out(types_of(walk), element));
}

void walk_add_object(struct walk *walk, uintptr_t address, struct type *type, uint32_t node)
{
    uintptr_t done = address;
    for (size_t i = 0; i < type->slots.count; i++) {
        const struct slot *slot = &type->slots.items[i];
        const struct span span = {address + slot->offset, address + slot->offset + slot->size};
        add_data(walk, (struct span){done, span.start}, node);
        done = span.end;
        if (is_tail(walk, type, slot))
            push(walk, WALK_TYPED,
                 (struct walk_edge){word_at(walk, span.start), slot, node, .used = 0});
        else if (slot->kind == SLOT_OWNER || slot->kind == SLOT_POINTER)
            walk_add_pointer(walk, word_at(walk, span.start), slot, node);
        else if (slot->kind == SLOT_OPAQUE)
            add_words(walk, span, slot, node, WALK_UNTYPED, false);
        else if (slot->kind == SLOT_ARRAY)
            add_array(walk, span, slot, node);
        else if (slot->kind == SLOT_VECTOR)
            add_vector(walk, span.start, slot, node);
        else if (slot->kind == SLOT_COUNTED)
            add_counted(walk, span.start, slot, node);
        else if (slot->kind == SLOT_SWISS_TABLE)
            add_swiss_table(walk, span.start, slot, node);
        else if (slot->kind == SLOT_DEQUE)
            add_deque(walk, span.start, slot, node);
        else if (slot->kind == SLOT_STRING && !span_holds(span, word_at(walk, span.start)))
            push(walk, WALK_OWNED,
                 (struct walk_edge){word_at(walk, span.start), slot, node, .used = 0});
        if ((slot->kind == SLOT_TEXT && !holds_only_text(walk, span)) ||
            ((slot->kind == SLOT_TEXT || slot->kind == SLOT_STRING) && !is_sure(walk, node)))
            add_data(walk, span, node);
    }
    add_data(walk, (struct span){done, address + type->size}, node);
}

static bool is_plausible(const struct walk *walk, uintptr_t address, const struct type *type,
                         uint64_t count)
{
    for (uint64_t i = 0; i < count && i < CHECKED_ELEMENTS; i++, address += type->size)
        for (size_t at = 0; at < type->slots.count; at++) {
            const struct slot *slot = &type->slots.items[at];
            const uintptr_t word = word_at(walk, address + slot->offset);
            if (slot->kind == SLOT_POINTER && word &&
                !target_mapping_at(walk->view->scan->target, word))
                return false;
        }
    return true;
}

/* A pointer to the start of a block that is too large for one object: an array, a larger record
 * that begins with the object, or a header. */
static struct reading read_oversized(struct walk *walk, struct span block, struct type *type)
{
    const uint64_t size = span_size(block), count = size / type->size;
    struct type *outer = guess_container(&walk->guesser, type, 0, size);
    /* A mapped block is rounded up to whole pages. */
    const bool can_be_array =
        count > 1 && !links_to_itself(type) &&
        (heap_view_fits(walk->view, count * type->size, size) || size > LARGE_BLOCK);
    const bool is_array = can_be_array && is_plausible(walk, block.start, type, count);
    if (outer && !is_array)
        return (struct reading){outer, .is_guess = true};
    /* Elements that were never written may hold anything. */
    if (is_array || (can_be_array && count >= CHECKED_ELEMENTS && size % type->size < 16))
        return (struct reading){type, true, !is_array, .count = count};
    return (struct reading){type, .is_guess = true};
}

/* An object at the start of a much larger block may be only the first in an arena. */
static struct reading read_class(struct walk *walk, struct span block, struct type *type)
{
    enum { LARGEST_USUAL_OBJECT = 2048 };
    const bool fits = heap_view_fits(walk->view, type->size, span_size(block));
    return (struct reading){type, .is_guess = !fits && span_size(block) > LARGEST_USUAL_OBJECT,
                            .is_exact = fits};
}

/* A T** may lead to an array, or to the link at the start of one T, as in <sys/queue.h>. Returns T
 * in the second case. */
static struct type *record_with_link(struct walk *walk, struct span block, struct type *pointer)
{
    struct type *record = pointer->slots.count == 1 ? pointer->slots.items->target : NULL;
    if (!record || !heap_view_fits(walk->view, record->size, span_size(block)) ||
        !dwarf_types_lay_out(types_of(walk), record)->slots.count || record->slots.items->offset ||
        record->slots.items->target != record)
        return NULL;
    const bool is_pointed_back_to = word_at(walk, word_at(walk, block.start + 8)) == block.start;
    return is_pointed_back_to || !is_plausible(walk, block.start, pointer, record->size / 8)
               ? record
               : NULL;
}

/* By the pointer's type. The result has none if that does not fit the block. */
static struct reading read_as_declared(struct walk *walk, struct span block,
                                       const struct walk_edge *edge)
{
    const struct slot *slot = edge->slot;
    struct type *type = dwarf_types_lay_out(types_of(walk), slot->target), *other;
    const uint64_t offset = edge->address - block.start, size = span_size(block);
    const bool is_owned = slot->kind == SLOT_OWNER;
    /* A Vec in an Option that is None has an old pointer, so it is not trusted to hide words. */
    if (slot->kind == SLOT_VECTOR || slot->kind == SLOT_STRING || slot->kind == SLOT_COUNTED)
        return (struct reading){offset || edge->used * type->size > size ? NULL : type, true,
                                .is_exact = slot->kind != SLOT_COUNTED, .count = edge->used};
    if ((type->is_polymorphic || offset || !type->size) &&
        (other = identify_class(&walk->identifier, block))) {
        if (is_owned && !other->size &&
            (offset == CONTAINERS_SHARED_HEADER || offset == CONTAINERS_LIBCXX_SHARED_HEADER) &&
            !type->is_polymorphic)
            other = containers_shared_block(types_of(walk), type, offset);
        return read_class(walk, block, other);
    }
    if (type->size > size - offset || type->is_polymorphic)
        return (struct reading){0};
    if (offset == 8 && type->is_record && word_at(walk, block.start) < size &&
        heap_view_fits(walk->view, 8 + word_at(walk, block.start) * type->size, size) &&
        word_at(walk, block.start) > 1)
        return (struct reading){type, true, .start = 8, .count = word_at(walk, block.start)};
    if (offset && type->is_character && offset <= GRAPH_LARGEST_HEADER &&
        identify_is_text(walk->view, block, edge->address))
        return (struct reading){type, true, .is_guess = true, .count = size};
    if (offset)
        return (struct reading){
            type->is_record ? guess_container(&walk->guesser, type, offset, size) : NULL,
            .is_guess = true};
    if (!is_owned && !type->is_record && (other = record_with_link(walk, block, type)))
        return (struct reading){.type = other};
    if (type->size && !type->is_record && !type->value && strcmp(type->name, "std::string") != 0)
        return (struct reading){type, true, .count = size / type->size};
    if (!type->size || type->tail.target || type->value ||
        heap_view_fits(walk->view, type->size, size)) {
        /* A list's link may be the first member of something a little larger. */
        if (type->size <= 16 && size - type->size >= 8 && links_to_itself(type) && !type->value &&
            !*type->slots.items->label && (other = guess_container(&walk->guesser, type, 0, size)))
            return (struct reading){other, .is_guess = true};
        return (struct reading){type, .is_exact = is_owned && type->size && !type->tail.target &&
                                                  heap_view_fits(walk->view, type->size, size)};
    }
    return read_oversized(walk, block, type);
}

/* By the block's contents. The result has no type if they do not tell. */
static struct reading read_contents(struct walk *walk, struct span block, bool may_guess)
{
    uintptr_t object;
    /* Most of a stream's buffer is left over from the memory's last use, pointers included. */
    const uint64_t buffered = map_get(&walk->stream_buffers, block.start);
    if (buffered && heap_view_fits(walk->view, buffered, span_size(block)))
        return (struct reading){type_named(types_of(walk), "char", 1, 0), true, .count = buffered};
    struct type *type = identify_class(&walk->identifier, block);
    if (type)
        return read_class(walk, block, type);
    if ((type = identify_python(&walk->identifier, block, &object)))
        return (struct reading){type, .start = object - block.start};
    return (struct reading){may_guess ? guess_layout(&walk->guesser, block) : NULL,
                            .is_guess = true};
}

static void take_block(struct walk *walk, uint32_t id, struct span block,
                       const struct walk_edge *edge, struct reading reading)
{
    enum { COLLECTOR_LINKS = 16 };
    const struct type *above = walk->view->paths.nodes.items[edge->node].type;
    struct type *type =
        reading.type ?: identify_shape(&walk->identifier, block, edge->address, &reading.is_guess);
    const uint32_t node =
        claim(walk, id, block, edge->node,
              edge->slot ? edge->slot->label
              : above    ? above->class_step
                         : NULL,
              reading.is_array ? type_array_of(types_of(walk), type) : type, reading.is_guess,
              reading.is_array && type->slots.count ? reading.count : 1);
    struct span rest = {block.start + reading.start, block.end};
    walk->hops -= walk->hops && node == edge->node;
    if (!type->size) {
        const uintptr_t links = reading.start ? rest.start - COLLECTOR_LINKS : rest.start;
        add_words(walk, (struct span){block.start, links}, NULL, node, WALK_UNTYPED, false);
        add_words(walk, (struct span){links, rest.start}, NULL, node, WALK_LINKED, false);
        add_words(walk, rest, NULL, node, WALK_UNTYPED, false);
        return;
    }
    if (reading.is_array && type->is_character && !reading.is_exact && !reading.is_guess &&
        span_size(block) <= GRAPH_LARGEST_HEADER &&
        identify_is_text(walk->view, block, block.start))
        return;
    const uintptr_t end = rest.start + type->size * (reading.is_array ? reading.count : 1);
    if (reading.is_array)
        add_elements(walk, (struct span){rest.start, end}, type, node);
    else
        walk_add_object(walk, rest.start, type, node);
    if (!reading.is_array && type->tail.target && type->tail.target->slots.count)
        add_array(walk, (struct span){rest.start + type->tail.offset, block.end}, &type->tail,
                  node);
    else if (!reading.is_array && !type->tail.target &&
             !heap_view_fits(walk->view, end - block.start, span_size(block)))
        add_words(walk, (struct span){end, block.end}, NULL, node, WALK_UNTYPED, false);
    else if (!reading.is_exact || reading.is_guess)
        add_data(walk, (struct span){end, block.end}, node);
}

/* A pool hands out many objects from one block. They have no bytes of their own, but their types
 * lead on to other blocks. */
static void add_inner_object(struct walk *walk, struct span block, const struct walk_edge *edge)
{
    enum { SMALLEST_POOL = 256 };
    struct type *type = edge->slot->target;
    if (edge->slot->kind != SLOT_POINTER || edge->address == block.start ||
        span_size(block) < SMALLEST_POOL || walk->inner_objects.count > MOST_INNER_OBJECTS ||
        !dwarf_types_lay_out(types_of(walk), type)->slots.count ||
        type->size > block.end - edge->address ||
        (*map_at(&walk->inner_objects, map_hash(edge->address) + (uintptr_t)type))++ ||
        !is_plausible(walk, edge->address, type, 1))
        return;
    const uint32_t node = path_tree_child(&walk->view->paths, edge->node, edge->slot->label, type,
                                          !is_sure(walk, edge->node));
    walk->view->paths.nodes.items[node].objects++;
    walk_add_object(walk, edge->address, type, node);
}

static void follow(struct walk *walk, struct walk_edge edge, enum walk_rank rank)
{
    struct span block;
    const uint32_t id = heap_view_find(walk->view, edge.address, &block);
    if (!id)
        return;
    struct reading reading = {0};
    if (rank <= WALK_TYPED) {
        if (!bits_has(walk->is_done, id))
            reading = read_as_declared(walk, block, &edge);
        if (!reading.type) {
            add_inner_object(walk, block, &edge);
            if (!bits_has(walk->is_done, id))
                add_word(walk, edge.address, edge.slot, edge.node, WALK_UNTYPED, false);
            return;
        }
        /* A dead string may point to a block that is by now something else. */
        reading.is_exact &= walk->view->paths.nodes.items[edge.node].kind != SCAN_STACK;
        reading.is_guess |= !is_sure(walk, edge.node) && !reading.type->is_polymorphic;
    } else if (bits_has(walk->is_done, id)) {
        return;
    } else {
        reading = read_contents(walk, block, edge.slot && edge.address == block.start);
        walk->hops = edge.hops + 1;
    }
    take_block(walk, id, block, &edge, reading);
    walk->hops = 0;
}

void walk_add_block(struct walk *walk, const struct block_cursor *block, uint32_t node,
                    bool needs_type)
{
    const struct reading reading = read_contents(walk, block->span, needs_type);
    if (!needs_type || (reading.type && reading.type->slots.count))
        take_block(walk, block->id, block->span,
                   &(struct walk_edge){block->span.start, .node = node}, reading);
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
        if (queue->next + LOOKAHEAD < queue->edges.count && target->view)
            __builtin_prefetch(
                target->view(target, queue->edges.items[queue->next + LOOKAHEAD].address, 1));
        follow(walk, queue->edges.items[queue->next++], rank);
        rank = 0;
    }
}

static void list_stream_buffers(struct walk *walk)
{
    enum { BUFFER_START = 56, BUFFER_END = 64, NEXT = 104, MOST_STREAMS = 1 << 12 };
    uintptr_t stream = word_at(walk, walk->view->program->streams);
    for (int i = 0; stream && i < MOST_STREAMS; i++, stream = word_at(walk, stream + NEXT)) {
        const uintptr_t start = word_at(walk, stream + BUFFER_START);
        if (start)
            *map_at(&walk->stream_buffers, start) = word_at(walk, stream + BUFFER_END) - start;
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
