#include "inspect/walk_object.h"

#include "types/dwarf_types.h"

enum { DEQUE_BUFFER = 512 };

/* What follows the end of a text is left over from the memory's last use. */
static bool holds_only_text(const struct walk *walk, struct span span)
{
    uintptr_t at = span.start;
    uint8_t byte = 0;
    struct span block;
    while (at < span.end && (byte = *peek_at(walk->view->peek, at)) >= ' ' && byte <= '~')
        at++;
    return at > span.start && (at == span.end || !byte) &&
           (span.start % 8 || !heap_view_find(walk->view, walk_word_at(walk, span.start), &block) ||
            at - span.start < 3);
}

void walk_add_elements(struct walk *walk, struct span span, struct type *element, uint32_t node)
{
    if (!dwarf_types_lay_out(walk_types(walk), element)->slots.count || !element->size) {
        walk_add_data(walk, span, node);
        return;
    }
    /* Most of a large table may never have been written to, and reading would map its pages. */
    struct target *target = walk->view->scan->target;
    while (span_size(span) >= element->size) {
        const struct span part = span_size(span) > WALK_LARGE_BLOCK
                                     ? target->methods->first_written(target, span, SIZE_MAX / 2)
                                     : span;
        if (span_is_empty(part))
            return;
        span.start += (part.start - span.start) / element->size * element->size;
        for (; span.start < part.end && span_size(span) >= element->size;
             span.start += element->size)
            walk_add_object(walk, span.start, element, node);
    }
    walk_add_data(walk, span, node);
}

void walk_add_array(struct walk *walk, struct span span, const struct slot *slot, uint32_t node)
{
    struct path_tree *paths = &walk->view->paths;
    if (slot->target->slots.count) {
        node = path_tree_child(paths, node, slot->label, NULL, !walk_is_sure(walk, node));
        paths->nodes.items[node].objects += span_size(span) / slot->target->size;
    }
    walk_add_elements(walk, span, slot->target, node);
}

static void add_vector(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t node)
{
    const uintptr_t start = walk_word_at(walk, place), end = walk_word_at(walk, place + 8);
    const uint64_t used = (end - start) / slot->target->size;
    if (start <= end && end <= walk_word_at(walk, place + 16) && used <= UINT32_MAX)
        walk_push(walk, WALK_OWNED, (struct walk_edge){start, slot, node, .used = used});
    else
        walk_queue_words(walk, (struct span){place, place + slot->size}, NULL, node, WALK_UNTYPED,
                         false);
}

/* A map of buffers, its size, and two iterators: each an element, its buffer's two ends, and the
 * buffer's place in the map. Only the elements between the iterators are in use. */
static void add_deque(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t parent)
{
    uintptr_t words[10];
    peek_copy(walk->view->peek, place, words, sizeof(words));
    struct type *element = slot->target;
    const uint64_t count = element->size < DEQUE_BUFFER ? DEQUE_BUFFER / element->size : 1;
    const bool is_guess = !walk_is_sure(walk, parent);
    struct span map, buffer;
    uint32_t id = heap_view_find(walk->view, words[0], &map);
    if (!id || bits_has(walk->is_done, id) || !span_holds(map, words[5]) ||
        !span_holds(map, words[9]) || words[5] > words[9]) {
        walk_queue_words(walk, (struct span){place, place + slot->size}, NULL, parent, WALK_UNTYPED,
                         false);
        return;
    }
    walk_claim(walk, id, map, parent, slot->label,
               type_named(walk_types(walk), "std::deque map", 0, 0), is_guess, 1);
    for (uintptr_t entry = words[5]; entry <= words[9]; entry += 8) {
        id = heap_view_find(walk->view, walk_word_at(walk, entry), &buffer);
        if (!id || bits_has(walk->is_done, id))
            continue;
        const struct span used = {entry == words[5] ? words[2] : buffer.start,
                                  entry == words[9] ? words[6]
                                                    : buffer.start + count * element->size};
        walk_add_elements(walk, span_overlap(used, buffer), element,
                          walk_claim(walk, id, buffer, parent, slot->label,
                                     type_array_of(walk_types(walk), element), is_guess, count));
    }
}

static void add_counted(struct walk *walk, uintptr_t place, const struct slot *slot, uint32_t node)
{
    walk_push(walk, WALK_OWNED,
              (struct walk_edge){walk_word_at(walk, place), slot, node,
                                 .used = walk_word_at(walk, place + slot->count_distance)});
}

/* The elements lie below the control bytes, in reverse. A byte's top bit marks an empty one. */
static void add_swiss_table(struct walk *walk, uintptr_t place, const struct slot *slot,
                            uint32_t parent)
{
    enum { EMPTY = 0x80 };
    struct type *element = dwarf_types_lay_out(walk_types(walk), slot->target);
    const uintptr_t control = walk_word_at(walk, place);
    const uint64_t count = walk_word_at(walk, place + slot->count_distance) + 1;
    struct span block;
    const uint32_t id = heap_view_find(walk->view, control, &block);
    if (!id || bits_has(walk->is_done, id) || !span_holds(block, control) ||
        count > block.end - control || count > (control - block.start) / element->size) {
        walk_queue_word(walk, control, slot, parent, WALK_UNTYPED, false);
        return;
    }
    const uint32_t node =
        walk_claim(walk, id, block, parent, slot->label, type_array_of(walk_types(walk), element),
                   !walk_is_sure(walk, parent), count);
    for (uint64_t i = 0; i < count; i++)
        if (!(*peek_at(walk->view->peek, control + i) & EMPTY))
            walk_add_object(walk, control - (i + 1) * element->size, element, node);
    walk_add_data(walk, (struct span){block.start, control}, node);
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
           type_links_to_itself(dwarf_types_lay_out(walk_types(walk), element));
}

void walk_add_object(struct walk *walk, uintptr_t address, struct type *type, uint32_t node)
{
    uintptr_t done = address;
    for (size_t i = 0; i < type->slots.count; i++) {
        const struct slot *slot = &type->slots.items[i];
        const struct span span = {address + slot->offset, address + slot->offset + slot->size};
        walk_add_data(walk, (struct span){done, span.start}, node);
        done = span.end;
        if (is_tail(walk, type, slot))
            walk_push(walk, WALK_TYPED,
                      (struct walk_edge){walk_word_at(walk, span.start), slot, node, .used = 0});
        else if (slot->kind == SLOT_OWNER || slot->kind == SLOT_POINTER)
            walk_add_pointer(walk, walk_word_at(walk, span.start), slot, node);
        else if (slot->kind == SLOT_OPAQUE)
            walk_queue_words(walk, span, slot, node, WALK_UNTYPED, false);
        else if (slot->kind == SLOT_ARRAY)
            walk_add_array(walk, span, slot, node);
        else if (slot->kind == SLOT_VECTOR)
            add_vector(walk, span.start, slot, node);
        else if (slot->kind == SLOT_COUNTED)
            add_counted(walk, span.start, slot, node);
        else if (slot->kind == SLOT_SWISS_TABLE)
            add_swiss_table(walk, span.start, slot, node);
        else if (slot->kind == SLOT_DEQUE)
            add_deque(walk, span.start, slot, node);
        else if (slot->kind == SLOT_STRING && !span_holds(span, walk_word_at(walk, span.start)))
            walk_push(walk, WALK_OWNED,
                      (struct walk_edge){walk_word_at(walk, span.start), slot, node, .used = 0});
        if ((slot->kind == SLOT_TEXT && !holds_only_text(walk, span)) ||
            ((slot->kind == SLOT_TEXT || slot->kind == SLOT_STRING) && !walk_is_sure(walk, node)))
            walk_add_data(walk, span, node);
    }
    walk_add_data(walk, (struct span){done, address + type->size}, node);
}
