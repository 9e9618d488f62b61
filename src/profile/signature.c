#include "profile/signature.h"

#include "util/intern.h"

static int nesting_step(char letter)
{
    return (letter && strchr("<({[", letter)) - (letter && strchr(">)}]", letter));
}

/* Where the list of parameters opens; the end if there is none. */
static const char *find_parameters(struct cursor text)
{
    struct cursor rest = text;
    while (cursor_drop_suffix(&rest, "&") || cursor_drop_suffix(&rest, " const") ||
           cursor_drop_suffix(&rest, " volatile") || cursor_drop_suffix(&rest, " "))
        continue;
    if (!cursor_drop_suffix(&rest, ")"))
        return text.end;
    size_t depth = 1;
    for (; depth && !cursor_done(rest); rest.end--)
        depth += (rest.end[-1] == ')') - (rest.end[-1] == '(');
    const char *open = rest.end;
    return cursor_done(rest) || cursor_drop_suffix(&rest, "operator") ? text.end : open;
}

/* Only a template has its return type in its name. It ends at the last space outside brackets, but
 * an operator's name may have both, and a lambda's scope a "const". */
static const char *skip_return_type(struct cursor name)
{
    const char *start = name.at;
    if (cursor_done(name) || name.end[-1] != '>')
        return start;
    for (int depth = 0; !cursor_done(name);) {
        bool starts_word = name.at == start || name.at[-1] == ':';
        if (!depth && starts_word && cursor_take(&name, "operator"))
            break;
        if (cursor_take(&name, " const::"))
            continue;
        depth += nesting_step(*name.at);
        if (*name.at++ == ' ' && !depth)
            start = name.at;
    }
    return start;
}

struct signature_parts signature_split(struct cursor text)
{
    const char *clone = memmem(text.at, cursor_size(text), " [clone ", strlen(" [clone "));
    text.end = clone ?: text.end;
    const char *open = find_parameters(text);
    struct cursor name = {text.at, open};
    if (open < text.end)
        name.at = skip_return_type(name);
    return (struct signature_parts){name, {open, text.end}};
}

struct frame signature_frame(struct cursor text)
{
    struct signature_parts parts = signature_split(text);
    return (struct frame){.function = intern_cursor(parts.name),
                          .parameters = intern_optional(intern_cursor(parts.parameters))};
}
