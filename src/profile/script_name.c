#include "profile/script_name.h"

#include "util/cursor.h"
#include "util/intern.h"

static bool take_kind(struct cursor *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (cursor_take(name, kinds[i]))
            return !cursor_take_byte(name, ':'); /* "JS::Call" is C++. */
    return false;
}

/* Both a function ("get size") and a path may hold spaces. */
static const char *find_gap(struct cursor name)
{
    static const char *const path_starts[] = {" /", " file:", " node:", " native "};
    for (size_t i = 0; i < COUNT_OF(path_starts); i++) {
        const char *gap =
            memmem(name.at, cursor_size(name), path_starts[i], strlen(path_starts[i]));
        if (gap)
            return gap;
    }
    return memrchr(name.at, ' ', cursor_size(name));
}

void script_name_split(struct frame *frame, bool keep_tier)
{
    const char *whole = frame->symbol ?: frame->function;
    struct cursor name = cursor_of(whole);
    if (!take_kind(&name))
        return;
    const char *tier = name.at;
    name.at += strspn(name.at, "~^+*'");
    int tier_size = keep_tier ? name.at - tier : 0;
    struct cursor place = name;
    uint32_t line = cursor_drop_line_number(&place);
    const char *gap = line ? find_gap(place) : NULL;
    if (gap) {
        name.end = gap;
        frame->file = intern_optional(intern_bytes(gap + 1, place.end - gap - 1));
        frame->line = line;
    }
    if (cursor_done(name))
        name = cursor_of("(anonymous)");
    frame->symbol = whole;
    frame->function = intern_format("%.*s%.*s", tier_size, tier, (int)cursor_size(name), name.at);
}
