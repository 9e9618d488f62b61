#include "inspect/profiled/sampled.h"

#include "heaps/recorded.h"

struct joining {
    struct heap_view *view;
    struct inspection *inspection;
    struct map known;
};

static void add_sample(void *context, const void *item)
{
    struct joining *joining = context;
    const struct guide_sample *sample = item;
    struct inspection *inspection = joining->inspection;
    struct span block;
    const uint32_t id = heap_view_find(joining->view, sample->address, &block);
    if (!id || !sample->site || sample->kind != RECORD_MALLOC || block.start != sample->address)
        return;
    const char *type = joining->view->paths.nodes.items[joining->view->nodes[id]].type->name;
    uint64_t *known = map_at(&joining->known, map_hash((uintptr_t)type) + sample->site);
    if (!*known) {
        vector_push(&inspection->sampled, {type, sample->site, 0});
        *known = inspection->sampled.count;
    }
    inspection->sampled.items[*known - 1].bytes += sample->bytes;
}

void sampled_read(struct heap_view *view, uintptr_t guide, struct inspection *inspection)
{
    struct joining joining = {view, .inspection = inspection};
    struct guide_pool samples;
    window_forget(&view->scan->window);
    if (target_read(view->scan->target, guide + offsetof(struct guide, samples), &samples,
                    sizeof(samples)))
        recorded_read_pool(&view->scan->window, &samples, sizeof(struct guide_sample), add_sample,
                           &joining);
    map_free(&joining.known);
}
