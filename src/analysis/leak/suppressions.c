#include "analysis/leak/suppressions.h"

#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

static void add_pattern(struct suppressions *suppressions, struct cursor pattern)
{
    const char *written = intern_bytes(pattern.at, cursor_size(pattern));
    bool at_start = cursor_take_byte(&pattern, '^');
    bool at_end = !cursor_done(pattern) && pattern.end[-1] == '$';
    vector_push(&suppressions->list, {written, intern_format("%s%.*s%s", at_start ? "" : "*",
                                                             (int)cursor_size(pattern) - at_end,
                                                             pattern.at, at_end ? "" : "*")});
}

struct error *suppressions_read(struct suppressions *suppressions, const struct input *input)
{
    struct lines lines = lines_of(input->name, input->bytes);
    for (struct cursor line; lines_next(&lines, &line);) {
        line = cursor_trim(line);
        if (cursor_done(line) || *line.at == '#')
            continue;
        if (!cursor_take(&line, "leak:"))
            return lines_error(&lines, "a suppression has the form leak:PATTERN");
        line = cursor_trim(line);
        if (cursor_done(line) || cursor_equals(line, "^") || cursor_equals(line, "$"))
            return lines_error(&lines, "the pattern is empty, and would hide every leak");
        add_pattern(suppressions, line);
    }
    return lines_finish(&lines);
}

/* LeakSanitizer sees C++ names with their parameters, and ours have none. */
static bool matches_function(const char *pattern, const char *function)
{
    if (text_matches(pattern, function))
        return true;
    const char *parameters = strrchr(pattern, '(');
    return parameters && parameters > pattern + 1 && !strstr(parameters, "anonymous") &&
           text_matches(intern_bytes(pattern, parameters - pattern), function);
}

const char *suppressions_match(const struct suppressions *suppressions, const struct frame *frame)
{
    for (size_t i = 0; i < suppressions->list.count; i++) {
        const char *pattern = suppressions->list.items[i].whole;
        if (matches_function(pattern, frame->function) ||
            (frame->file && text_matches(pattern, frame->file)) ||
            (frame->module && text_matches(pattern, frame->module)))
            return suppressions->list.items[i].written;
    }
    return NULL;
}

void suppressions_free(struct suppressions *suppressions)
{
    vector_free(&suppressions->list);
}
