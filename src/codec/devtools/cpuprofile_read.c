#include "codec/devtools/cpuprofile.h"

#include <inttypes.h>

#include "codec/devtools/devtools.h"
#include "codec/trace.h"
#include "util/intern.h"
#include "util/map.h"

enum { SAMPLES, TIME };
enum { SECOND = 1000000000 };

struct node {
    const json_t *json;
    uint32_t parent; /* An index plus 1; 0 for the root. */
    uint32_t location, depth;
    const uint32_t *stack; /* Made for its first sample, and shared by all. */
};

struct reader {
    struct profile *profile;
    VECTOR(struct node) nodes;
    struct map node_of_id; /* Plus 1. */
    VECTOR(uint32_t) stack;
    int64_t start, end;   /* Nanoseconds. */
    bool has_coarse_ends; /* Some writers of the old form cut those two to whole seconds. */
};

bool cpuprofile_detect(struct cursor head)
{
    return (devtools_has_key(head, "\"nodes\"") || devtools_has_key(head, "\"head\"")) &&
           devtools_has_key(head, "\"functionName\"");
}

/* cpuprofilify gives the root and its first child the same id; the later one is meant. */
static void add_node(struct reader *reader, const json_t *json, uint32_t parent)
{
    vector_push(&reader->nodes, {json, parent, devtools_locate(reader->profile, json), 0, NULL});
    int64_t id;
    if (devtools_number(json_object_get(json, "id"), 1, &id))
        *map_at(&reader->node_of_id, id) = reader->nodes.count;
}

static struct error *find_node(struct reader *reader, const json_t *id, struct node **node)
{
    int64_t number;
    if (!devtools_number(id, 1, &number))
        return error_new("a node's id is not a number");
    uint64_t found = map_get(&reader->node_of_id, number);
    if (!found)
        return error_new("it refers to node %" PRId64 ", which it lacks", number);
    *node = &reader->nodes.items[found - 1];
    return NULL;
}

static void read_nested_nodes(struct reader *reader, const json_t *head)
{
    add_node(reader, head, 0);
    for (size_t i = 0; i < reader->nodes.count; i++) {
        const json_t *children = json_object_get(reader->nodes.items[i].json, "children");
        for (size_t j = 0; j < json_array_size(children); j++)
            add_node(reader, json_array_get(children, j), i + 1);
    }
}

static struct error *read_listed_nodes(struct reader *reader, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        add_node(reader, json_array_get(list, i), 0);
    for (size_t i = 0; i < reader->nodes.count; i++) {
        struct node *node = &reader->nodes.items[i], *other = node;
        const json_t *children = json_object_get(node->json, "children");
        for (size_t j = 0; j < json_array_size(children); j++) {
            TRY(find_node(reader, json_array_get(children, j), &other));
            other->parent = i + 1;
        }
        /* Profiles taken from traces link upwards. */
        const json_t *parent = json_object_get(node->json, "parent");
        if (parent) {
            TRY(find_node(reader, parent, &other));
            node->parent = other - reader->nodes.items + 1;
        }
    }
    return NULL;
}

static struct error *add_sample(struct reader *reader, struct node *node, int64_t count,
                                int64_t time)
{
    struct profile *profile = reader->profile;
    if (!node->stack) {
        reader->stack.count = 0;
        for (struct node *at = node; at->parent; at = &reader->nodes.items[at->parent - 1]) {
            if (reader->stack.count == PROFILE_MAX_DEPTH)
                return error_new("its nodes form a loop, or a stack over the limit of %d frames",
                                 PROFILE_MAX_DEPTH);
            vector_push(&reader->stack, at->location);
        }
        node->depth = reader->stack.count;
        node->stack =
            arena_copy(&profile->arena, reader->stack.items, node->depth * sizeof(*node->stack));
    }
    struct sample *sample = profile_add_sample(profile, NULL, 0);
    sample->stack = node->stack;
    sample->depth = node->depth;
    sample->values[SAMPLES] = count;
    sample->time = time;
    return NULL;
}

static struct error *read_samples(struct reader *reader, const json_t *document)
{
    const json_t *ids = json_object_get(document, "samples");
    const json_t *deltas = json_object_get(document, "timeDeltas");
    const json_t *times = deltas ?: json_object_get(document, "timestamps");
    size_t count = json_array_size(ids);
    if (times && json_array_size(times) < count)
        return error_new("it has %zu samples, but times for %zu", count, json_array_size(times));
    int64_t time = reader->start;
    for (size_t i = 0; i < count; i++) {
        int64_t given = 0;
        if (times && !devtools_number(json_array_get(times, i), 1000, &given))
            return error_new("the time of sample %zu is not a valid number", i + 1);
        if (!times)
            time = reader->start + (__int128)(reader->end - reader->start) * i / count;
        else
            time = given + (deltas ? time : 0);
        if (llabs(time) >= INT64_MAX / 2)
            return error_new("the time of sample %zu is too large", i + 1);
        struct node *node = reader->nodes.items;
        TRY(find_node(reader, json_array_get(ids, i), &node));
        TRY(add_sample(reader, node, 1, time));
    }
    if (count && !times)
        TRY(add_sample(reader, reader->nodes.items, 0, reader->end));
    /* Without times, only the counts are facts. */
    reader->profile->default_type = times ? TIME : SAMPLES;
    return NULL;
}

static void add_unsampled(struct profile *profile, int64_t from, int64_t until)
{
    if (from >= until)
        return;
    struct frame frame = {.function = intern("(unsampled)")};
    uint32_t location = profile_add_location(profile, NO_MODULE, 0, &frame, 1);
    struct sample *sample = profile_add_sample(profile, &location, 1);
    sample->time = from;
    sample->values[TIME] = until - from;
}

/* A sample lasts until the next. One on the root only ends the one before. */
static void measure_samples(struct reader *reader)
{
    struct profile *profile = reader->profile;
    trace_order_by_time(profile);
    struct sample *samples = profile->samples.items;
    size_t count = profile->samples.count, kept = 0;
    int64_t first = samples[0].time, last = samples[count - 1].time;
    if (reader->has_coarse_ends) {
        reader->start = first;
        reader->end = last;
    }
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            samples[i].values[TIME] = samples[i + 1].time - samples[i].time;
        if (samples[i].depth)
            samples[kept++] = samples[i];
    }
    profile->samples.count = kept;
    add_unsampled(profile, reader->start, first);
    add_unsampled(profile, last, reader->end);
    trace_order_by_time(profile);
}

static struct error *read_hit_counts(struct reader *reader)
{
    for (size_t i = 0; i < reader->nodes.count; i++) {
        struct node *node = &reader->nodes.items[i];
        int64_t hits;
        if (devtools_number(json_object_get(node->json, "hitCount"), 1, &hits) && hits)
            TRY(add_sample(reader, node, hits, 0));
    }
    return NULL;
}

static struct error *read_parts(struct reader *reader, const json_t *document)
{
    struct profile *profile = reader->profile;
    const json_t *head = json_object_get(document, "head");
    if (head)
        read_nested_nodes(reader, head);
    else
        TRY(read_listed_nodes(reader, json_object_get(document, "nodes")));
    if (!reader->nodes.count)
        return error_new("this JSON is not a CPU profile: it has no nodes");
    double scale = head ? SECOND : 1e3;
    devtools_number(json_object_get(document, "startTime"), scale, &reader->start);
    devtools_number(json_object_get(document, "endTime"), scale, &reader->end);
    reader->end = reader->end > reader->start ? reader->end : reader->start;
    reader->has_coarse_ends = head && json_object_get(document, "timestamps") &&
                              reader->start % SECOND == 0 && reader->end % SECOND == 0;

    profile_add_type(profile, "samples", "count");
    if (!json_array_size(json_object_get(document, "samples")))
        return read_hit_counts(reader);
    profile_add_type(profile, "time", "nanoseconds");
    TRY(read_samples(reader, document));
    measure_samples(reader);
    return NULL;
}

static struct error *read_document(json_t *document, struct profile *profile)
{
    struct reader reader = {.profile = profile};
    struct error *error = read_parts(&reader, document);
    profile->duration = (reader.end - reader.start) / 1e9;
    vector_free(&reader.nodes);
    vector_free(&reader.stack);
    map_free(&reader.node_of_id);
    return error;
}

struct error *cpuprofile_read(const struct input *input, struct profile *profile)
{
    return devtools_read(input, profile, read_document);
}
