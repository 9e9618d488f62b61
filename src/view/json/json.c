#include "view/json/json.h"

#include "profile/runtimes/runtimes.h"
#include "util/map.h"
#include "util/text.h"
#include "view/text/name_notes.h"

json_t *json_of_text(const char *text)
{
    return text ? json_string(text_utf8(text)) : json_null();
}

/* One string for all uses of an interned text, which a deep stack may repeat thousands of times. */
static json_t *shared_text(json_t *strings, struct map *numbers, const char *text)
{
    uint64_t *known = map_at(numbers, (uintptr_t)text);
    if (!*known) {
        json_array_append_new(strings, json_of_text(text));
        *known = json_array_size(strings);
    }
    return json_incref(json_array_get(strings, *known - 1));
}

static json_t *frame_of(const struct frame *frame, json_t *strings, struct map *numbers)
{
    json_t *object = json_object();
    json_object_set_new(object, "function", shared_text(strings, numbers, frame->function));
    json_object_set_new(object, "file", shared_text(strings, numbers, frame->file));
    json_object_set_new(object, "line", frame->line ? json_integer(frame->line) : json_null());
    json_object_set_new(object, "module", shared_text(strings, numbers, frame->module));
    json_object_set_new(object, "inlined", json_boolean(frame->inlined));
    json_object_set_new(object, "parameters", shared_text(strings, numbers, frame->parameters));
    json_object_set_new(object, "folded", json_boolean(name_gap_is_folded(frame->gap)));
    const struct script_rules *scripts = runtime_scripts(frame->language);
    json_object_set_new(object, "language", json_of_text(scripts ? scripts->key : NULL));
    return object;
}

json_t *json_of_stack(const struct frame *frames, size_t count)
{
    name_notes_add(frames, count, NAME_NOTES_NO_BLAME);
    json_t *stack = json_array(), *strings = json_array();
    struct map numbers = {0};
    for (size_t i = 0; i < count; i++)
        json_array_append_new(stack, frame_of(&frames[i], strings, &numbers));
    json_decref(strings);
    map_free(&numbers);
    return stack;
}

char *json_text_of_frame(const struct frame *frame)
{
    struct map numbers = {0};
    json_t *strings = json_array(), *object = frame_of(frame, strings, &numbers);
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    if (!text)
        memory_exhausted();
    json_decref(object);
    json_decref(strings);
    map_free(&numbers);
    return text;
}

json_t *json_of_drops(const struct snapshot *snapshot)
{
    return json_pack(
        "{sI sI sI sI sI sI}", "samples", (json_int_t)snapshot->drops.samples, "frees",
        (json_int_t)snapshot->drops.frees, "shortened", (json_int_t)snapshot->drops.shortened,
        "snapshots", (json_int_t)snapshot->drops.snapshots, "modules",
        (json_int_t)snapshot->drops.modules, "hooks", (json_int_t)snapshot->drops.hooks);
}

void json_print(json_t *document, FILE *stream)
{
    if (!document)
        memory_exhausted();
    json_dumpf(document, stream, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', stream);
    json_decref(document);
}

json_t *json_of_contents(const struct content *first)
{
    json_t *list = json_array();
    for (const struct content *content = first; content; content = content->next)
        json_array_append_new(
            list, json_pack("{ss sI so sb sf}", "kind", content_kind_names[content->kind], "offset",
                            (json_int_t)content->offset, "value", json_of_text(content->value),
                            "cut", content->is_cut, "share",
                            (double)content->blocks / (double)content->compared));
    return list;
}
