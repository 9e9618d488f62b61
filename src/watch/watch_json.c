#include "watch/watch_json.h"

#include "view/json/json.h"

static void put_integer(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_integer(value < 0x1p62 ? (json_int_t)value : INT64_MAX));
}

static void put_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_real(value));
}

static json_t *describe_path(const struct watch_state *state, uint32_t path)
{
    struct frame_list frames = {0};
    size_t blamed = watch_text_frames(state, path, &frames);
    json_t *stack = json_of_stack(frames.items, frames.count);
    for (size_t i = 0; state->is_trace && i < frames.count; i++) {
        json_t *frame = json_array_get(stack, i);
        json_object_set_new(frame, "offset",
                            frames.items[i].line ? json_integer(frames.items[i].line)
                                                 : json_null());
        json_object_set_new(frame, "line", json_null());
    }
    json_t *object = json_pack("{s:o,s:o}", "blame",
                               json_of_text(frames.count ? frames.items[blamed].function : NULL),
                               "stack", stack);
    vector_free(&frames);
    return object;
}

static void put_row(json_t *object, const struct activity_row *row)
{
    put_integer(object, "live_bytes", row->values[ACTIVITY_LIVE]);
    put_integer(object, "live_objects", row->live_objects);
    put_real(object, "bytes_per_second", row->values[ACTIVITY_GROWTH]);
    put_real(object, "allocated_bytes_per_second", row->values[ACTIVITY_RATE]);
}

static void put_process(json_t *document, const struct watch_state *state, size_t rows)
{
    const struct activity *activity = &state->activity;
    put_integer(document, "pid", state->pid);
    put_integer(document, "processes", (int64_t)state->process_count);
    json_object_set_new(document, "command", json_of_text(state->command));
    json_object_set_new(document, "rss_bytes", state->rss ? json_integer(state->rss) : json_null());
    put_integer(document, "peak_bytes", state->peak);
    put_row(document, &activity->total);
    json_t *sites = json_array();
    for (size_t i = 0; i < rows && i < activity->rows.count; i++) {
        json_t *site = describe_path(state, activity->rows.items[i].path);
        put_row(site, &activity->rows.items[i]);
        json_array_append_new(sites, site);
    }
    json_object_set_new(document, "sites", sites);
}

static json_t *describe_group(const struct watch_state *state, const struct hot_group *group)
{
    json_t *object = describe_path(state, group->path), *threads = json_array();
    for (size_t i = 0; i < group->threads.count; i++)
        json_array_append_new(threads,
                              json_pack("{s:I,s:o}", "id", (json_int_t)group->threads.items[i].id,
                                        "name", json_of_text(group->threads.items[i].name)));
    json_object_set_new(object, "threads", threads);
    if (state->is_trace)
        put_integer(object, "samples", group->weight);
    else
        put_real(object, "allocated_bytes_per_second",
                 state->group_span > 0 ? group->weight / state->group_span : 0);
    put_real(object, "share", group->total > 0 ? group->weight / group->total : 0);
    return object;
}

void watch_json_print(const struct watch_state *state, size_t rows, FILE *stream)
{
    json_t *document = json_object(), *groups = json_array();
    put_real(document, "elapsed", state->activity.elapsed);
    put_real(document, "window", state->activity.span);
    if (!state->is_trace)
        put_process(document, state, rows);
    for (size_t i = 0; i < rows && i < state->groups.count; i++)
        json_array_append_new(groups, describe_group(state, &state->groups.items[i]));
    json_object_set_new(document, "hot_frames", groups);
    json_dumpf(document, stream, JSON_COMPACT | JSON_REAL_PRECISION(12));
    fputc('\n', stream);
    json_decref(document);
}
