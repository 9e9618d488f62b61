/* Feeds a copy to the snapshot writer. */
#include "process/live_reader.h"

struct feed {
    const struct live_copy *copy;
    const char *memory_map;
    struct record_site site;
    VECTOR(char) text;
};

static const struct record_module *get_module(void *context, uint32_t id, const char **path)
{
    const struct feed *feed = context;
    *path = feed->copy->modules.items[id - 1].path;
    return &feed->copy->modules.items[id - 1].record;
}

static const struct record_node *get_node(void *context, uint32_t id)
{
    const struct feed *feed = context;
    return &feed->copy->nodes.items[id - 1].record;
}

static const char *get_thread_name(void *context, uint32_t id)
{
    const struct feed *feed = context;
    return feed->copy->thread_names.items[id - 1];
}

static const struct record_script_frame *get_script_frame(void *context, uint32_t id)
{
    const struct feed *feed = context;
    return &feed->copy->script_frames.items[id - 1];
}

static const char *get_script_text(void *context, uint32_t id)
{
    const struct feed *feed = context;
    return feed->copy->script_texts.items[id - 1];
}

static struct record_site *get_site(void *context, uint32_t id)
{
    struct feed *feed = context;
    feed->site = feed->copy->sites.items[id - 1];
    return &feed->site;
}

static bool write_memory_map(void *context, struct emitter *out)
{
    const struct feed *feed = context;
    const char *end = feed->memory_map ? strrchr(feed->memory_map, '\n') : NULL;
    if (end)
        emit_bytes(out, feed->memory_map, end + 1 - feed->memory_map);
    return end;
}

static int drain(void *context, const char *text, size_t length)
{
    struct feed *feed = context;
    vector_append(&feed->text, text, length);
    return 0;
}

char *live_copy_snapshot(const struct live_copy *copy, const struct snapshot_moment *moment,
                         const char *memory_map, size_t *size)
{
    const struct live_header *header = copy->header;
    struct feed feed = {.copy = copy, .memory_map = memory_map};
    struct snapshot_source source = {
        .run = &header->run,
        .totals = &header->totals,
        .allocator = &header->allocator,
        .points = header->points,
        .point_count = header->point_count,
        .module_count = copy->modules.count,
        .site_count = copy->sites.count,
        .script_frame_count = copy->script_frames.count,
        .module_is_loaded = header->module_is_loaded,
        .scan = copy->scan,
        .skip = header->scan.skip,
        .context = &feed,
        .module = get_module,
        .node = get_node,
        .thread_name = get_thread_name,
        .script_frame = get_script_frame,
        .script_text = get_script_text,
        .site = get_site,
        .memory_map = write_memory_map,
    };
    char buffer[8192];
    struct emitter out = {
        .buffer = buffer, .capacity = sizeof(buffer), .drain = drain, .context = &feed};
    snapshot_writer_write(&out, &source, moment);
    emit_flush(&out);
    *size = feed.text.count;
    vector_push(&feed.text, '\0');
    return feed.text.items;
}
