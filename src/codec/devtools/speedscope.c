/* The file has shared frames and a list of profiles, usually one for each thread. A profile lists
 * either stacks with weights, or the moments at which frames open and close. */
#include "codec/devtools/speedscope.h"

#include <math.h>

#include "codec/devtools/devtools.h"
#include "codec/trace.h"
#include "util/intern.h"

static const struct unit {
    const char *name;
    double scale;
    struct sample_type type;
} units[] = {
    {"none", 1, {"samples", "count"}},
    {"bytes", 1, {"space", "bytes"}},
    {"nanoseconds", 1, {"time", "nanoseconds"}},
    {"microseconds", 1e3, {"time", "nanoseconds"}},
    {"milliseconds", 1e6, {"time", "nanoseconds"}},
    {"seconds", 1e9, {"time", "nanoseconds"}},
};

struct reader {
    struct profile *profile;
    VECTOR(uint32_t) locations;
    VECTOR(uint32_t) stack;  /* The root first. */
    const struct unit *unit; /* These two are the present profile's. */
    const char *thread;
    bool has_rounded;
};

bool speedscope_detect(struct cursor head)
{
    static const char schema[] = "speedscope.app";
    return (devtools_has_key(head, "\"$schema\"") &&
            memmem(head.at, cursor_size(head), schema, strlen(schema))) ||
           (devtools_has_key(head, "\"profiles\"") && devtools_has_key(head, "\"startValue\""));
}

static const char *text_of(const json_t *object, const char *key)
{
    return intern_optional(json_string_value(json_object_get(object, key)));
}

static const struct unit *unit_of(const json_t *part)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(text_of(part, "unit") ?: "none", units[i].name) == 0)
            return &units[i];
    return NULL;
}

static uint32_t locate(struct profile *profile, const json_t *json)
{
    struct frame frame = trace_named_frame(text_of(json, "name") ?: intern("(anonymous)"), NULL);
    frame.file = text_of(json, "file");
    int64_t line;
    if (devtools_number(json_object_get(json, "line"), 1, &line) && line > 0 && line < UINT32_MAX)
        frame.line = line;
    return profile_add_location(profile, NO_MODULE, 0, &frame, 1);
}

static struct error *push_frame(struct reader *reader, const json_t *number)
{
    int64_t index;
    if (!devtools_number(number, 1, &index) || (uint64_t)index >= reader->locations.count)
        return error_new("it refers to a frame that the file lacks");
    vector_push(&reader->stack, reader->locations.items[index]);
    return NULL;
}

static struct error *take_value(struct reader *reader, const json_t *json, int64_t *value)
{
    if (!devtools_number(json, reader->unit->scale, value))
        return error_new("a weight or a time is not a valid number");
    reader->has_rounded |= reader->unit == units && json_is_real(json) &&
                           fabs(json_real_value(json) - (double)*value) > 0;
    return NULL;
}

/* As in speedscope, time with an empty stack is idle. */
static struct error *add_sample(struct reader *reader, int64_t value)
{
    struct profile *profile = reader->profile;
    size_t depth = reader->stack.count;
    if (value < 0)
        return error_new("a weight is negative, or time runs backwards");
    if (!value || !depth)
        return NULL;
    uint32_t *stack = arena_allocate(&profile->arena, depth * sizeof(*stack));
    for (size_t i = 0; i < depth; i++)
        stack[i] = reader->stack.items[depth - 1 - i];
    struct sample *sample = profile_add_sample(profile, NULL, 0);
    sample->stack = stack;
    sample->depth = depth;
    sample->thread = reader->thread;
    sample->values[profile_find_type(profile, reader->unit->type.name)] = value;
    return NULL;
}

static struct error *read_samples(struct reader *reader, const json_t *part)
{
    const json_t *stacks = json_object_get(part, "samples"),
                 *weights = json_object_get(part, "weights");
    if (json_array_size(stacks) != json_array_size(weights))
        return error_new("it has %zu samples, but %zu weights", json_array_size(stacks),
                         json_array_size(weights));
    for (size_t i = 0; i < json_array_size(stacks); i++) {
        const json_t *stack = json_array_get(stacks, i);
        reader->stack.count = 0;
        for (size_t level = 0; level < json_array_size(stack); level++)
            TRY(push_frame(reader, json_array_get(stack, level)));
        int64_t weight;
        TRY(take_value(reader, json_array_get(weights, i), &weight));
        TRY(add_sample(reader, weight));
    }
    return NULL;
}

static struct error *read_events(struct reader *reader, const json_t *events)
{
    reader->stack.count = 0;
    int64_t before = 0, now;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        TRY(take_value(reader, json_object_get(event, "at"), &now));
        TRY(add_sample(reader, i ? now - before : 0));
        before = now;
        TRY(push_frame(reader, json_object_get(event, "frame")));
        if (text_of(event, "type") == intern("O"))
            continue;
        const uint32_t *end = reader->stack.items + reader->stack.count;
        if (reader->stack.count < 2 || end[-1] != end[-2])
            return error_new("event %zu closes a frame that is not the innermost open one", i + 1);
        reader->stack.count -= 2;
    }
    return reader->stack.count ? error_new("it ends with a frame still open") : NULL;
}

static struct error *read_parts(struct reader *reader, const json_t *parts)
{
    struct profile *profile = reader->profile;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const struct unit *unit = unit_of(json_array_get(parts, i));
        if (!unit)
            return error_new("profile %zu has the unit '%s', which speedscope does not define",
                             i + 1, text_of(json_array_get(parts, i), "unit"));
        if (profile_find_type(profile, unit->type.name) < 0)
            profile_add_type(profile, unit->type.name, unit->type.unit);
    }
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *events = json_object_get(part, "events");
        reader->unit = unit_of(part);
        reader->thread = json_array_size(parts) > 1 ? text_of(part, "name") : NULL;
        TRY(error_context(events ? read_events(reader, events) : read_samples(reader, part),
                          "profile %zu", i + 1));
    }
    if (reader->has_rounded)
        error_warn("%s: weights with fractions were rounded", profile->source);
    return json_array_size(parts) ? NULL : error_new("this speedscope file has no profiles");
}

static struct error *read_document(json_t *document, struct profile *profile)
{
    struct reader reader = {.profile = profile};
    const json_t *frames = json_object_get(json_object_get(document, "shared"), "frames");
    for (size_t i = 0; i < json_array_size(frames); i++)
        vector_push(&reader.locations, locate(profile, json_array_get(frames, i)));
    struct error *error = read_parts(&reader, json_object_get(document, "profiles"));
    vector_free(&reader.locations);
    vector_free(&reader.stack);
    return error;
}

struct error *speedscope_read(const struct input *input, struct profile *profile)
{
    return devtools_read(input, profile, read_document);
}
