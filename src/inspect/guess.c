#include "inspect/guess.h"

#include "inspect/identify.h"
#include "types/dwarf_types.h"

enum { NONE = 1, MOST_WORDS = 128, MOST_QUESTIONS = 1 << 14, LEAST_SCORE = 2, REFUTED = -1000 };
enum { LARGEST_TOLD_SIZE = 256, LARGEST_CONTAINER = 8192 };

/* All that a guess goes by, so that blocks which look alike share the answer. */
struct question {
    uint64_t size, offset;
    const struct type *part;
    struct word {
        enum { WORD_ZERO, WORD_DATA, WORD_OUTSIDE, WORD_INSIDE, WORD_TEXT, WORD_BLOCK } kind;
        uint32_t size;
        const struct type *type;
    } * words; /* NULL if the question is about `part`. */
};

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE((*(struct type *const *)left)->size, (*(struct type *const *)right)->size);
}

static bool has_part(const struct type *type, const struct type *part, uint64_t offset)
{
    for (size_t i = 0; i < type->parts.count; i++)
        if (type->parts.items[i].type == part && type->parts.items[i].offset == offset)
            return true;
    return false;
}

static int score_pointer(const struct heap_view *view, const struct type *target,
                         const struct word *word)
{
    if (word->kind == WORD_DATA)
        return REFUTED;
    if (word->kind == WORD_TEXT)
        return target->is_character ? 2 : target->is_record ? REFUTED : 0;
    if (word->kind != WORD_BLOCK)
        return 0;
    if (word->type && word->type->is_record && !target->is_polymorphic)
        return word->type == target ? 3 : has_part(word->type, target, 0) ? 2 : REFUTED;
    if (word->size < LARGEST_TOLD_SIZE && target->size > word->size)
        return REFUTED;
    return 1 + (target->is_record && heap_view_fits(view, target->size, word->size));
}

static int score_slot(const struct heap_view *view, const struct slot *slot,
                      const struct word *word)
{
    switch (slot->kind) {
    case SLOT_OWNER:
    case SLOT_POINTER:
        return score_pointer(view, slot->target, word);
    case SLOT_STRING:
        if (slot->size == sizeof(uintptr_t))
            return word->kind == WORD_TEXT ? 2 : 0;
        return word->kind >= WORD_INSIDE && word[1].kind <= WORD_DATA ? 2 : REFUTED;
    case SLOT_VECTOR:
        return word->kind == WORD_ZERO && word[1].kind == WORD_ZERO      ? 0
               : word->kind >= WORD_TEXT && word[1].kind >= WORD_OUTSIDE ? 2
                                                                         : REFUTED;
    default:
        return 0;
    }
}

static int score_layout(const struct heap_view *view, const struct type *type,
                        const struct question *question)
{
    int score = type->is_polymorphic ? REFUTED : 0;
    size_t next = 0;
    for (size_t i = 0; i <= type->slots.count && score >= 0; i++) {
        const struct slot *slot = i < type->slots.count ? &type->slots.items[i] : NULL;
        for (; next < (slot ? slot->offset : type->size) / 8; next++)
            if (question->words[next].kind >= WORD_TEXT)
                return REFUTED;
        if (slot && slot->offset % 8 == 0)
            score += score_slot(view, slot, &question->words[slot->offset / 8]);
        if (slot)
            next = (slot->offset + slot->size + 7) / 8;
    }
    return score;
}

/* Of two that do equally well, the one that leaves less of the block unused is the likelier. */
static struct type *find_best(struct guesser *guesser, const struct question *question)
{
    enum { ALIGNMENT = 16 };
    struct types *types = &guesser->view->program->types;
    if (!guesser->is_sorted)
        vector_sort(&types->records, compare_sizes);
    guesser->is_sorted = true;
    const uint64_t least = heap_view_least_request(guesser->view, question->size);
    struct type *best = NULL;
    int best_score = 2 * LEAST_SCORE - 1;
    for (size_t i = 0; i < types->records.count; i++) {
        struct type *type = types->records.items[i];
        if (type->size < least || type->size > question->size)
            continue;
        dwarf_types_lay_out(types, type);
        const int score = 2 * (question->words ? score_layout(guesser->view, type, question)
                               : has_part(type, question->part, question->offset) ? LEAST_SCORE
                                                                                  : REFUTED) +
                          (question->size - type->size < ALIGNMENT);
        if (score >= best_score)
            best = score > best_score ? type : NULL;
        best_score = score > best_score ? score : best_score;
    }
    return best;
}

static struct type *answer(struct guesser *guesser, const struct question *question, uint64_t key)
{
    uint64_t known = map_get(&guesser->answers, key);
    struct type *type;
    if (!known && guesser->answers.count < MOST_QUESTIONS) {
        known = (uintptr_t)find_best(guesser, question) ?: NONE;
        *map_at(&guesser->answers, key) = known;
    }
    memcpy(&type, &known, sizeof(known));
    return known > NONE ? type : NULL;
}

struct type *guess_container(struct guesser *guesser, const struct type *part, uint64_t offset,
                             uint64_t size)
{
    const struct question question = {size, offset, part, NULL};
    return size > LARGEST_CONTAINER
               ? NULL
               : answer(guesser, &question, map_hash(size << 32 | offset) + (uintptr_t)part);
}

static struct word describe(struct heap_view *view, uintptr_t value)
{
    struct span block;
    const uint32_t id = value == graph_untag(value) ? heap_view_find(view, value, &block) : 0;
    if (!id)
        return (struct word){.kind = !value                                         ? WORD_ZERO
                                     : target_mapping_at(view->scan->target, value) ? WORD_OUTSIDE
                                                                                    : WORD_DATA};
    if (value != block.start)
        return (struct word){.kind = WORD_INSIDE};
    const struct path_node *node =
        view->nodes[id] ? &view->paths.nodes.items[view->nodes[id]] : NULL;
    const struct type *type = node && !node->is_guess ? node->type : NULL;
    if (!(type && type->is_record) && identify_is_text(view, block, value))
        return (struct word){.kind = WORD_TEXT};
    return (struct word){
        WORD_BLOCK, span_size(block) < LARGEST_TOLD_SIZE ? span_size(block) : LARGEST_TOLD_SIZE,
        type};
}

struct type *guess_layout(struct guesser *guesser, struct span block)
{
    struct word words[MOST_WORDS + 1];
    const struct question question = {span_size(block), .words = words};
    if (question.size > 8 * MOST_WORDS || !guesser->view->program->types.records.count)
        return NULL;
    uint64_t key = question.size;
    bool has_pointers = false;
    memset(words, 0, (question.size / 8 + 1) * sizeof(*words));
    for (size_t i = 0; i < question.size / 8; i++) {
        const struct word word = question.words[i] =
            describe(guesser->view, peek_word(guesser->view->peek, block.start + 8 * i));
        key = map_hash(key + word.kind + 8 * word.size) + (uintptr_t)word.type;
        has_pointers |= word.kind >= WORD_INSIDE;
    }
    return has_pointers ? answer(guesser, &question, key) : NULL;
}
