#include "codec/devtools/devtools.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "codec/trace.h"
#include "profile/direction.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

static struct cursor skip_space(struct cursor text)
{
    while (!cursor_done(text) && *text.at && strchr(" \t\r\n", *text.at))
        text.at++;
    return text;
}

bool devtools_has_key(struct cursor head, const char *key)
{
    head = skip_space(lines_of("", head).rest);
    if (!cursor_take_byte(&head, '{'))
        return false;
    for (const char *found; (found = memmem(head.at, cursor_size(head), key, strlen(key)));) {
        head = skip_space((struct cursor){found + strlen(key), head.end});
        if (cursor_take_byte(&head, ':'))
            return true;
    }
    return false;
}

static struct error *explain(const struct input *input, json_error_t *problem)
{
    const char *name = input->name;
    problem->line += (int)input->lines_skipped;
    enum json_error_code code = json_error_code(problem);
    if (code == json_error_premature_end_of_input)
        return error_new("%s:%d: the file is cut: it ends inside its JSON; was the disk full?",
                         name, problem->line);
    if (code == json_error_stack_overflow)
        return error_new("%s:%d: the JSON is nested over the limit of %d levels", name,
                         problem->line, JSON_PARSER_MAX_DEPTH);
    return error_new("%s:%d: the JSON is cut or malformed at column %d: %s", name, problem->line,
                     problem->column, problem->text);
}

/* Takes "\ud800" or the like, if its number is one of the 1024 from `first` on. */
static bool take_surrogate(struct cursor *text, uint64_t first)
{
    enum { LENGTH = sizeof("\\ud800") - 1, HALF_COUNT = 1024 };
    if (cursor_size(*text) < LENGTH)
        return false;
    struct cursor escape = {text->at, text->at + LENGTH};
    uint64_t code;
    if (!cursor_take(&escape, "\\u") || !cursor_hex(&escape, &code) || code - first >= HALF_COUNT)
        return false;
    *text = (struct cursor){escape.end, text->end};
    return true;
}

/* Takes a little of the text, and returns what should stand for it; NULL if it is sound. */
static const char *take_piece(struct cursor *text)
{
    enum { HIGH = 0xd800, LOW = 0xdc00 };
    const char *start = text->at;
    if (take_surrogate(text, HIGH))
        return take_surrogate(text, LOW) ? NULL : "\\ufffd";
    if (take_surrogate(text, LOW))
        return "\\ufffd";
    if (cursor_take(text, "\\\\") || isascii(*text->at++))
        return NULL;
    while (!cursor_done(*text) && !isascii(*text->at))
        text->at++;
    return text_utf8(intern_bytes(start, text->at - start));
}

/* jansson refuses a whole file for one stray byte in a name, or for half a surrogate pair, which V8
 * leaves when it shortens a name. */
static json_t *parse_repaired(struct cursor text, json_error_t *problem)
{
    VECTOR(char) repaired = {0};
    while (!cursor_done(text)) {
        const char *start = text.at, *other = take_piece(&text);
        if (!other)
            vector_append(&repaired, start, text.at - start);
        for (; other && *other; other++) {
            if (text_starts_with(other, "\\x"))
                vector_push(&repaired, '\\');
            vector_push(&repaired, *other);
        }
    }
    json_t *document = json_loadb(repaired.items, repaired.count, JSON_ALLOW_NUL, problem);
    vector_free(&repaired);
    return document;
}

static void *allocate(size_t size)
{
    return memory_resize(NULL, size, 1);
}

struct error *devtools_read(const struct input *input, struct profile *profile,
                            struct error *(*read)(json_t *document, struct profile *profile))
{
    struct cursor text = lines_of_input(input).rest;
    /* By itself, jansson reports a lack of memory as bad syntax. */
    json_set_alloc_funcs(allocate, free);
    json_error_t problem;
    json_t *document = json_loadb(text.at, cursor_size(text), JSON_ALLOW_NUL, &problem);
    if (!document && (json_error_code(&problem) == json_error_invalid_utf8 ||
                      json_error_code(&problem) == json_error_invalid_syntax))
        document = parse_repaired(text, &problem);
    if (!document)
        return explain(input, &problem);
    /* The inspector protocol wraps its answer. */
    struct error *error = read(json_object_get(document, "profile") ?: document, profile);
    profile->direction = direction_named(json_string_value(json_object_get(document, "only")));
    json_decref(document);
    return error_context(error, "%s", input->name);
}

bool devtools_number(const json_t *value, double scale, int64_t *number)
{
    double real = json_number_value(value);
    if (json_is_string(value)) {
        struct cursor text = cursor_of(json_string_value(value));
        if (!cursor_real(&text, &real))
            return false;
    } else if (!json_is_number(value)) {
        return false;
    }
    if (fabs(real * scale) >= 0x1p62)
        return false;
    /* A Unix time in nanoseconds has more digits than a double. */
    *number =
        json_is_integer(value) ? json_integer_value(value) * (int64_t)scale : llround(real * scale);
    return true;
}

uint32_t devtools_locate(struct profile *profile, const json_t *node)
{
    const json_t *call = json_object_get(node, "callFrame");
    int first_line = call ? 0 : 1;
    call = call ?: node;
    const char *name = intern_optional(json_string_value(json_object_get(call, "functionName")));
    struct frame frame = trace_named_frame(name ?: intern("(anonymous)"), NULL);
    frame.file = intern_optional(json_string_value(json_object_get(call, "url")));
    int64_t line;
    if (devtools_number(json_object_get(call, "lineNumber"), 1, &line) && line >= first_line &&
        line < UINT32_MAX)
        frame.line = line + 1 - first_line;
    return profile_add_location(profile, NO_MODULE, 0, &frame, 1);
}

static void write_string(const char *text, FILE *stream)
{
    json_t *string = json_string(text_utf8(text));
    if (!string)
        memory_exhausted();
    json_dumpf(string, stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(string);
}

void devtools_write_frame(const struct frame *frame, FILE *stream)
{
    fputs("\"callFrame\":{\"functionName\":", stream);
    write_string(frame ? frame->function : "(root)", stream);
    fputs(",\"scriptId\":\"0\",\"url\":", stream);
    write_string(frame && frame->file ? frame->file : "", stream);
    fprintf(stream, ",\"lineNumber\":%" PRId64 ",\"columnNumber\":-1}",
            (frame ? (int64_t)frame->line : 0) - 1);
}

void devtools_write_end(const struct profile *profile, FILE *stream)
{
    /* These formats hold no negative values, so in a whole difference nothing has shrunk. */
    if (direction_name_of(profile))
        fprintf(stream, ",\"only\":\"%s\"",
                profile->direction == SHRINKAGE ? "shrinkage" : "growth");
    fputs("}\n", stream);
}
