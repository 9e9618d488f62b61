#include "codec/valgrind/dhat.h"

#include "codec/devtools/devtools.h"
#include "codec/valgrind/valgrind_stack.h"
#include "util/text.h"

enum { VERSION = 2 };

struct column {
    const char *key;
    struct sample_type type;
};

/* The first five are the heap's types, in their order. Only Valgrind counts the last two. */
static const struct column heap_columns[] = {
    {"tbk", {"alloc_objects", "count"}}, {"tb", {"alloc_space", "bytes"}},
    {"ebk", {"inuse_objects", "count"}}, {"eb", {"inuse_space", "bytes"}},
    {"gb", {"peak_space", "bytes"}},     {"rb", {"read_space", "bytes"}},
    {"wb", {"written_space", "bytes"}},
};
static const struct column copy_columns[] = {{"tbk", {"copies", "count"}},
                                             {"tb", {"copied_space", "bytes"}}};
static const struct column ad_hoc_columns[] = {{"tbk", {"events", "count"}},
                                               {"tb", {"units", "count"}}};

struct reader {
    struct profile *profile;
    const struct column *columns;
    struct valgrind_stack table, stack;
};

bool dhat_detect(struct cursor head)
{
    return devtools_has_key(head, "\"dhatFileVersion\"");
}

static struct error *add_types(struct reader *reader, const json_t *document)
{
    struct profile *profile = reader->profile;
    const char *mode = json_string_value(json_object_get(document, "mode")) ?: "";
    size_t count = COUNT_OF(copy_columns);
    reader->columns = strcmp(mode, "copy") == 0 ? copy_columns : ad_hoc_columns;
    if (text_ends_with(mode, "heap")) {
        bool counts_accesses = json_is_true(json_object_get(document, "bkacc"));
        reader->columns = heap_columns;
        count = counts_accesses ? COUNT_OF(heap_columns) : HEAP_PEAK_SPACE + 1;
        profile->allocator_frames = true;
    } else if (reader->columns == ad_hoc_columns && !text_ends_with(mode, "ad-hoc")) {
        return error_new("DHAT's mode is '%s', and not heap, copy or ad-hoc", mode);
    }
    for (size_t i = 0; i < count; i++)
        profile_add_type(profile, reader->columns[i].type.name, reader->columns[i].type.unit);
    /* As in DHAT's viewer. */
    profile->default_type = HEAP_ALLOC_SPACE;
    return NULL;
}

static struct error *read_point(struct reader *reader, const json_t *point)
{
    const json_t *frames = json_object_get(point, "fs");
    reader->stack.count = 0;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        int64_t index;
        if (!devtools_number(json_array_get(frames, i), 1, &index) ||
            (uint64_t)index >= reader->table.count)
            return error_new("it has a frame that \"ftbl\" lacks");
        vector_push(&reader->stack, reader->table.items[index]);
    }
    int64_t *values = valgrind_stack_add_sample(&reader->stack, reader->profile)->values;
    for (size_t i = 0; i < reader->profile->types.count; i++)
        if (!devtools_number(json_object_get(point, reader->columns[i].key), 1, &values[i]) ||
            values[i] < 0)
            return error_new("it has no valid \"%s\"", reader->columns[i].key);
    return NULL;
}

static struct error *read_document(json_t *document, struct profile *profile)
{
    int64_t version;
    if (!devtools_number(json_object_get(document, "dhatFileVersion"), 1, &version))
        return error_new("its \"dhatFileVersion\" is not a number");
    if (version != VERSION)
        return error_new("only version %d of DHAT's format is read, which Valgrind has written "
                         "since 3.17",
                         VERSION);
    const json_t *table = json_object_get(document, "ftbl"),
                 *points = json_object_get(document, "pps");
    if (!json_is_array(table) || !json_is_array(points))
        return error_new("DHAT's JSON must have the lists \"pps\" and \"ftbl\"");
    struct reader reader = {.profile = profile};
    TRY(add_types(&reader, document));
    for (size_t i = 0; i < json_array_size(table); i++) {
        const char *text = json_string_value(json_array_get(table, i)) ?: "[unknown]";
        vector_push(&reader.table, valgrind_stack_parse(cursor_of(text)));
    }
    struct error *error = NULL;
    for (size_t i = 0; i < json_array_size(points) && !error; i++)
        error = error_context(read_point(&reader, json_array_get(points, i)), "program point %zu",
                              i + 1);
    vector_free(&reader.table);
    vector_free(&reader.stack);
    return error;
}

struct error *dhat_read(const struct input *input, struct profile *profile)
{
    return devtools_read(input, profile, read_document);
}
