#include "view/json/json.h"

#include "util/text.h"
#include "view/text/name_notes.h"

json_t *json_of_text(const char *text)
{
    return text ? json_string(text_utf8(text)) : json_null();
}

json_t *json_of_stack(const struct frame *frames, size_t count)
{
    name_notes_add(frames, count, NAME_NOTES_NO_BLAME);
    json_t *stack = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &frames[i];
        json_t *object = json_object();
        json_object_set_new(object, "function", json_of_text(frame->function));
        json_object_set_new(object, "file", json_of_text(frame->file));
        json_object_set_new(object, "line", frame->line ? json_integer(frame->line) : json_null());
        json_object_set_new(object, "module", json_of_text(frame->module));
        json_object_set_new(object, "inlined", json_boolean(frame->inlined));
        json_object_set_new(object, "parameters", json_of_text(frame->parameters));
        json_object_set_new(object, "folded", json_boolean(name_gap_is_folded(frame->gap)));
        json_array_append_new(stack, object);
    }
    return stack;
}

void json_print(json_t *document, FILE *stream)
{
    if (!document)
        memory_exhausted();
    json_dumpf(document, stream, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', stream);
    json_decref(document);
}
