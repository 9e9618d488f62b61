#include "codec/valgrind/valgrind_stack.h"

#include <inttypes.h>

#include "profile/signature.h"
#include "util/intern.h"

/* Takes " (a.c:12)" or " (in /lib/libm.so)" off the end. A path may hold pairs of brackets. */
static struct cursor take_place(struct cursor *text)
{
    struct cursor rest = *text, nothing = {text->end, text->end};
    if (!cursor_drop_suffix(&rest, ")"))
        return nothing;
    for (size_t depth = 1; depth && !cursor_done(rest); rest.end--)
        depth += (rest.end[-1] == ')') - (rest.end[-1] == '(');
    struct cursor place = {rest.end + 1, text->end - 1};
    if (!cursor_drop_suffix(&rest, " "))
        return nothing;
    *text = rest;
    return place;
}

static const char *known_text(struct cursor text)
{
    bool is_known = !cursor_done(text) && !cursor_equals(text, "???");
    return is_known ? intern_cursor(text) : NULL;
}

struct valgrind_frame valgrind_stack_parse(struct cursor text)
{
    struct valgrind_frame parsed = {0};
    struct cursor rest = text;
    if (!cursor_take(&rest, "0x") || !cursor_hex(&rest, &parsed.address) ||
        !cursor_take(&rest, ": "))
        return (struct valgrind_frame){.frame.function = intern_cursor(text)};
    struct cursor place = take_place(&rest);
    const char *name = known_text(rest);
    parsed.frame = signature_frame(cursor_of(name ?: intern_format("0x%" PRIx64, parsed.address)));
    parsed.frame.unresolved = !name;
    if (cursor_take(&place, "in ")) {
        parsed.frame.module = known_text(place);
    } else {
        parsed.frame.line = cursor_drop_line_number(&place);
        parsed.frame.file = known_text(place);
    }
    return parsed;
}

/* An inlined function has its caller's address. So has a recursive call, but there the first frame
 * comes again. */
static bool is_inlined_into(const struct valgrind_frame *first, const struct valgrind_frame *later)
{
    return first->address && later->address == first->address &&
           (later->frame.function != first->frame.function ||
            later->frame.line != first->frame.line);
}

struct sample *valgrind_stack_add_sample(const struct valgrind_stack *stack,
                                         struct profile *profile)
{
    VECTOR(uint32_t) locations = {0};
    struct frame_list frames = {0};
    for (size_t i = 0; i < stack->count; i++) {
        const struct valgrind_frame *first = &stack->items[i - frames.count];
        struct frame frame = stack->items[i].frame;
        frame.inlined = i + 1 < stack->count && is_inlined_into(first, &stack->items[i + 1]);
        vector_push(&frames, frame);
        if (frame.inlined)
            continue;
        vector_push(&locations,
                    profile_add_location(profile, NO_MODULE, 0, frames.items, frames.count));
        frames.count = 0;
    }
    struct sample *sample = profile_add_sample(profile, locations.items, locations.count);
    sample->exact = true;
    vector_free(&locations);
    vector_free(&frames);
    return sample;
}
