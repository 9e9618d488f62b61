#include "codec/pprof/pprof_read.h"

#include <inttypes.h>

#include "codec/pprof/pprof_write.h"
#include "codec/trace.h"
#include "pprof.pb-c.h"
#include "profile/direction.h"
#include "profile/runtimes/runtimes.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

struct reader {
    const Pprof__Profile *message;
    struct profile *profile;
    const char **strings;                  /* NULL for the empty ones. */
    struct map modules, functions, places; /* From an id to an index plus 1. */
    struct frame_list frames;
    VECTOR(uint32_t) stack;
    bool lacks_string;
};

static bool take_varint(struct cursor *bytes, uint64_t *value)
{
    *value = 0;
    unsigned char byte;
    for (int shift = 0; shift < 64 && cursor_take_bytes(bytes, &byte, 1); shift += 7) {
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return true;
    }
    return false;
}

/* There is no signature, so the outer fields must be those of a Profile. The head may end in the
 * middle of one. Text can pass for a field or two, but has no byte 8, the tag of every id. */
bool pprof_detect(struct cursor head)
{
    enum { VARINT = 0, SIZED = 2, LAST_REQUIRED_SIZED = 6, LAST_FIELD = 31, ENOUGH = 64 };
    if (!memchr(head.at, 8, cursor_size(head)))
        return false;
    size_t fields = 0;
    for (uint64_t tag, value; fields < ENOUGH && take_varint(&head, &tag); fields++) {
        uint64_t field = tag >> 3, type = tag & 7;
        if (!field || field > LAST_FIELD ||
            (type != SIZED && (type != VARINT || field <= LAST_REQUIRED_SIZED)))
            return false;
        if (!take_varint(&head, &value) || (type == SIZED && value > cursor_size(head)))
            break;
        head.at += type == SIZED ? value : 0;
    }
    return fields >= 2;
}

static const char *string_at(struct reader *reader, int64_t index)
{
    bool exists = (uint64_t)index < reader->message->n_strings;
    reader->lacks_string |= !exists;
    return exists ? reader->strings[index] : NULL;
}

static struct error *dangling(const char *what, uint64_t id)
{
    return error_new("the file is cut or damaged: it refers to %s %" PRIu64 ", which it lacks",
                     what, id);
}

static struct error *read_header(struct reader *reader)
{
    const Pprof__Profile *message = reader->message;
    struct profile *profile = reader->profile;
    for (size_t i = 0; i < message->n_sample_types; i++)
        profile_add_type(profile, string_at(reader, message->sample_types[i]->type) ?: "value",
                         string_at(reader, message->sample_types[i]->unit) ?: "count");
    TRY(profile_check(profile));
    const char *preferred = string_at(reader, message->default_sample_type);
    int found = preferred ? profile_find_type(profile, preferred) : -1;
    profile->default_type = found < 0 ? profile->types.count - 1 : (size_t)found;
    for (size_t i = 0; i < message->n_further_types; i++)
        profile_add_type(profile, string_at(reader, message->further_types[i]->type) ?: "value",
                         string_at(reader, message->further_types[i]->unit) ?: "count");
    TRY(profile_check(profile));
    profile->longest_period = message->longest_interval > 0 ? message->longest_interval : 0;
    profile->has_variances = profile->longest_period;
    if (message->period_type)
        profile->period_type = (struct sample_type){string_at(reader, message->period_type->type),
                                                    string_at(reader, message->period_type->unit)};
    profile->period = message->period;
    profile->time = message->time_nanos / 1e9;
    profile->duration = message->duration_nanos / 1e9;
    for (size_t i = 0; i < message->n_comments; i++) {
        bool exists = (uint64_t)message->comments[i] < message->n_strings;
        struct cursor comment =
            cursor_of(exists ? reader->strings[message->comments[i]] ?: "" : "");
        if (cursor_take(&comment, PPROF_ONE_WAY))
            profile->direction = direction_named(comment.at);
    }
    profile->drop_frames = string_at(reader, message->drop_frames);
    profile->keep_frames = string_at(reader, message->keep_frames);
    /* Go's list for a profile that it converted from gperftools' text. The allocator's library is
     * then known by its path, even if it is not there to give names. */
    profile->allocator_frames =
        profile->drop_frames && strstr(profile->drop_frames, "|tcmalloc::.*|");
    return NULL;
}

static void read_mappings(struct reader *reader)
{
    for (size_t i = 0; i < reader->message->n_mappings; i++) {
        const Pprof__Mapping *mapping = reader->message->mappings[i];
        struct module module = {.path = string_at(reader, mapping->file),
                                .build_id = string_at(reader, mapping->build_id),
                                .start = mapping->start,
                                .end = mapping->limit,
                                .offset = mapping->offset,
                                .main = i == 0};
        /* Go's own build IDs are not those of ELF, and cannot be checked. */
        if (module.build_id && module.build_id[strspn(module.build_id, "0123456789abcdef")])
            module.build_id = NULL;
        *map_at(&reader->modules, mapping->id) = 1 + profile_add_module(reader->profile, &module);
    }
}

static struct error *read_frames(struct reader *reader, const Pprof__Location *location,
                                 const char *module)
{
    reader->frames.count = 0;
    for (size_t i = 0; i < location->n_lines; i++) {
        const Pprof__Line *line = location->lines[i];
        uint64_t found = map_get(&reader->functions, line->function_id);
        if (!found && line->function_id)
            return dangling("function", line->function_id);
        if (!found)
            continue;
        const Pprof__Function *function = reader->message->functions[found - 1];
        const char *symbol = string_at(reader, function->system_name);
        const char *name = string_at(reader, function->name) ?: symbol;
        if (!name)
            continue;
        struct frame frame = trace_named_frame(name, module);
        frame.symbol = symbol == name ? NULL : symbol;
        frame.file = string_at(reader, function->file);
        frame.line = line->line > 0 && line->line <= UINT32_MAX ? line->line : 0;
        /* The format has no field for the language. */
        frame.language = module ? LANGUAGE_NATIVE : runtime_language_of_file(frame.file);
        frame.inlined = true;
        vector_push(&reader->frames, frame);
    }
    if (reader->frames.count)
        reader->frames.items[reader->frames.count - 1].inlined = false;
    return NULL;
}

static struct error *read_location(struct reader *reader, const Pprof__Location *location)
{
    struct profile *profile = reader->profile;
    /* Like Go, take a mapping that is not listed for none. */
    uint64_t found = location->mapping_id ? map_get(&reader->modules, location->mapping_id) : 0;
    TRY(read_frames(reader, location, found ? profile->modules.items[found - 1].path : NULL));
    *map_at(&reader->places, location->id) =
        1 + profile_add_location(profile, found ? found - 1 : NO_MODULE, location->address,
                                 reader->frames.items, reader->frames.count);
    return NULL;
}

static uint8_t index_of(const char *name, const char *const *names, size_t count)
{
    while (--count && strcmp(name, names[count]) != 0)
        continue;
    return count;
}

static void read_label(struct reader *reader, const Pprof__Label *label, struct sample *sample)
{
    const char *key = string_at(reader, label->key), *text = string_at(reader, label->text);
    if (!key || !text)
        return;
    if (strcmp(key, "thread") == 0)
        sample->thread = text;
    else if (strcmp(key, "kind") == 0)
        sample->kind = index_of(text, profile_kind_names, KIND_COUNT);
    else if (strcmp(key, "cut") == 0)
        sample->cut = index_of(text, profile_cut_names, CUT_COUNT);
    else if (strcmp(key, "pprof::base") == 0)
        sample->base = strcmp(text, "true") == 0;
}

static struct error *read_sample(struct reader *reader, const Pprof__Sample *message)
{
    struct profile *profile = reader->profile;
    size_t value_count = message->n_values + message->n_further_values;
    if (value_count != profile->types.count)
        return error_new("the file is damaged: a sample has %zu values for %zu types", value_count,
                         profile->types.count);
    reader->stack.count = 0;
    for (size_t i = 0; i < message->n_location_ids; i++) {
        uint64_t found = map_get(&reader->places, message->location_ids[i]);
        if (!found)
            return dangling("location", message->location_ids[i]);
        vector_push(&reader->stack, found - 1);
    }
    struct sample *sample = profile_add_sample(profile, reader->stack.items, reader->stack.count);
    for (size_t i = 0; i < value_count; i++)
        sample->values[i] = i < message->n_values ? message->values[i]
                                                  : message->further_values[i - message->n_values];
    sample->exact = message->is_exact;
    sample->smallest = message->smallest_block;
    for (size_t i = 0; sample->variances && i < message->n_variances && i < value_count; i++) {
        if (!(message->variances[i] >= 0 && message->variances[i] < 0x1p128))
            return error_new("the file is damaged: a sample has an impossible variance");
        sample->variances[i] = message->variances[i];
    }
    for (size_t i = 0; i < message->n_labels; i++)
        read_label(reader, message->labels[i], sample);
    return NULL;
}

static struct error *read_message(struct reader *reader)
{
    const Pprof__Profile *message = reader->message;
    for (size_t i = 0; i < message->n_strings; i++) {
        ProtobufCBinaryData text = message->strings[i];
        if (text.len && *text.data)
            reader->strings[i] = intern_bytes((const char *)text.data, text.len);
    }
    TRY(read_header(reader));
    read_mappings(reader);
    for (size_t i = 0; i < message->n_functions; i++)
        *map_at(&reader->functions, message->functions[i]->id) = i + 1;
    for (size_t i = 0; i < message->n_locations; i++)
        TRY(read_location(reader, message->locations[i]));
    for (size_t i = 0; i < message->n_samples; i++)
        TRY(read_sample(reader, message->samples[i]));
    if (reader->lacks_string)
        return error_new("the file is cut or damaged: it refers to a string that it lacks");
    return NULL;
}

static void *allocate(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void keep(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

struct error *pprof_read(const struct input *input, struct profile *profile)
{
    struct arena arena = {0};
    struct reader reader = {.profile = profile};
    reader.message =
        pprof__profile__unpack(&(ProtobufCAllocator){allocate, keep, &arena},
                               cursor_size(input->bytes), (const uint8_t *)input->bytes.at);
    struct error *error;
    if (reader.message) {
        reader.strings = arena_allocate(&arena, reader.message->n_strings * sizeof(char *));
        error = read_message(&reader);
    } else {
        error = error_new("the file is cut or damaged: its pprof data cannot be decoded");
    }
    map_free(&reader.modules);
    map_free(&reader.functions);
    map_free(&reader.places);
    vector_free(&reader.frames);
    vector_free(&reader.stack);
    arena_free(&arena);
    return error_context(error, "%s", input->name);
}
