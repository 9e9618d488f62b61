#include "inspect/reading.h"

#include "types/containers.h"
#include "types/dwarf_types.h"

enum { CHECKED_ELEMENTS = 16 };

bool reading_is_plausible(const struct walk *walk, uintptr_t address, const struct type *type,
                          uint64_t count)
{
    for (uint64_t i = 0; i < count && i < CHECKED_ELEMENTS; i++, address += type->size)
        for (size_t at = 0; at < type->slots.count; at++) {
            const struct slot *slot = &type->slots.items[at];
            const uintptr_t word = walk_word_at(walk, address + slot->offset);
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
        count > 1 && !type_links_to_itself(type) &&
        (heap_view_fits(walk->view, count * type->size, size) || size > WALK_LARGE_BLOCK);
    const bool is_array = can_be_array && reading_is_plausible(walk, block.start, type, count);
    if (outer && !is_array)
        return (struct reading){outer, .is_guess = true};
    /* Elements that were never written may hold anything. */
    if (is_array || (can_be_array && count >= CHECKED_ELEMENTS && size % type->size < 16))
        return (struct reading){type, true, !is_array, .count = count};
    return (struct reading){type, .is_guess = true};
}

/* An object at the start of a larger block may be a record's first member, or the first in an
 * arena. */
static struct reading read_class(struct walk *walk, struct span block, struct type *type)
{
    enum { LARGEST_USUAL_OBJECT = 2048 };
    const uint64_t size = span_size(block);
    if (!type->size)
        return (struct reading){type, .is_guess = size > LARGEST_USUAL_OBJECT};
    if (heap_view_fits(walk->view, type->size, size))
        return (struct reading){type, .is_exact = true};
    return (struct reading){guess_container(&walk->guesser, type, 0, size) ?: type,
                            .is_guess = true};
}

/* A T** may lead to an array, or to the link at the start of one T, as in <sys/queue.h>. Returns T
 * in the second case. */
static struct type *record_with_link(struct walk *walk, struct span block, struct type *pointer)
{
    struct type *record = pointer->slots.count == 1 ? pointer->slots.items->target : NULL;
    if (!record || !heap_view_fits(walk->view, record->size, span_size(block)) ||
        !dwarf_types_lay_out(walk_types(walk), record)->slots.count ||
        record->slots.items->offset || record->slots.items->target != record)
        return NULL;
    const bool is_pointed_back_to =
        walk_word_at(walk, walk_word_at(walk, block.start + 8)) == block.start;
    return is_pointed_back_to || !reading_is_plausible(walk, block.start, pointer, record->size / 8)
               ? record
               : NULL;
}

struct reading reading_as_declared(struct walk *walk, struct span block,
                                   const struct walk_edge *edge)
{
    const struct slot *slot = edge->slot;
    struct type *type = dwarf_types_lay_out(walk_types(walk), slot->target), *other;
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
            other = containers_shared_block(walk_types(walk), type, offset);
        return read_class(walk, block, other);
    }
    if (type->size > size - offset || type->is_polymorphic)
        return (struct reading){0};
    if (offset == 8 && type->is_record && walk_word_at(walk, block.start) < size &&
        heap_view_fits(walk->view, 8 + walk_word_at(walk, block.start) * type->size, size) &&
        walk_word_at(walk, block.start) > 1)
        return (struct reading){type, true, .start = 8, .count = walk_word_at(walk, block.start)};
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
        if (type->size <= 16 && size - type->size >= 8 && type_links_to_itself(type) &&
            !type->value && !*type->slots.items->label &&
            (other = guess_container(&walk->guesser, type, 0, size)))
            return (struct reading){other, .is_guess = true};
        return (struct reading){type, .is_exact = is_owned && type->size && !type->tail.target &&
                                                  heap_view_fits(walk->view, type->size, size)};
    }
    return read_oversized(walk, block, type);
}

struct reading reading_from_contents(struct walk *walk, struct span block, bool may_guess)
{
    uintptr_t object;
    /* Most of a stream's buffer is left over from the memory's last use, pointers included. */
    const uint64_t buffered = map_get(&walk->stream_buffers, block.start);
    if (buffered && heap_view_fits(walk->view, buffered, span_size(block)))
        return (struct reading){type_named(walk_types(walk), "char", 1, 0), true,
                                .count = buffered};
    struct type *type = identify_class(&walk->identifier, block);
    if (type)
        return read_class(walk, block, type);
    if ((type = identify_python(&walk->identifier, block, &object)))
        return (struct reading){type, .start = object - block.start};
    return (struct reading){may_guess ? guess_layout(&walk->guesser, block) : NULL,
                            .is_guess = true};
}
