#include "analysis/rank/hot_frames.h"

#include "util/map.h"

/* Just over half, so that noise does not pick a side of an even split. */
#define LEAST_SHARE 0.55

/* All of one thread's weight on one path. */
struct load {
    struct hot_thread thread;
    uint32_t path;
    double weight;
};

struct descent {
    struct paths *paths;
    struct load *loads; /* Those that lie under the chain so far. */
    size_t count;
    double total, weight;
    struct frame_list chain; /* Root first. */
};

void hot_frames_slide(struct hot_window *window, double start, double end)
{
    size_t count = 0;
    for (size_t i = 0; i < window->samples.count; i++)
        if (window->samples.items[i].time > start && window->samples.items[i].time <= end)
            window->samples.items[count++] = window->samples.items[i];
    window->samples.count = count;
}

/* The load's frame just under the chain, or NULL. */
static const struct frame *next_frame(const struct descent *descent, const struct load *load)
{
    const struct path *path = &descent->paths->list.items[load->path];
    size_t level = descent->chain.count;
    return level < path->depth
               ? &descent->paths->frames.items[path->frames[path->depth - 1 - level]]
               : NULL;
}

static bool are_alike(const struct frame *left, const struct frame *right, bool any_line)
{
    return left == right || (any_line && left && right && left->function == right->function);
}

/* Extends the chain by the callee that has LEAST_SHARE of the weight, if any. The Boyer-Moore
 * majority vote finds the only candidate. */
static bool descend(struct descent *descent, bool any_line)
{
    const struct frame *candidate = NULL;
    double lead = 0, weight = 0;
    for (const struct load *load = descent->loads; load < descent->loads + descent->count; load++) {
        const struct frame *frame = next_frame(descent, load);
        lead += are_alike(frame, candidate, any_line) ? load->weight : -load->weight;
        if (lead < 0) {
            candidate = frame;
            lead = -lead;
        }
    }
    for (const struct load *load = descent->loads; load < descent->loads + descent->count; load++)
        weight += are_alike(next_frame(descent, load), candidate, any_line) ? load->weight : 0;
    if (!candidate || !(weight > 0) || weight < LEAST_SHARE * descent->total)
        return false;

    size_t count = 0;
    for (size_t i = 0; i < descent->count; i++)
        if (are_alike(next_frame(descent, &descent->loads[i]), candidate, any_line))
            descent->loads[count++] = descent->loads[i];
    descent->count = count;
    descent->weight = weight;
    vector_push(&descent->chain, *candidate);
    if (any_line)
        descent->chain.items[descent->chain.count - 1].line = 0;
    return true;
}

static uint32_t find_chain(struct descent *descent)
{
    while (descend(descent, false))
        continue;
    descend(descent, true);
    size_t depth = descent->chain.count;
    struct frame *frames = descent->chain.items;
    for (size_t i = 0; i < depth / 2; i++) {
        struct frame outer = frames[i];
        frames[i] = frames[depth - 1 - i];
        frames[depth - 1 - i] = outer;
    }
    uint32_t path =
        depth ? paths_add(descent->paths, frames, depth, KIND_MALLOC, CUT_NONE) : HOT_NO_PATH;
    vector_free(&descent->chain);
    return path;
}

static int by_thread(const void *left, const void *right)
{
    const struct load *a = left, *b = right;
    int order = COMPARE(a->thread.id, b->thread.id) ?: COMPARE(b->weight, a->weight);
    return order ?: COMPARE(a->path, b->path);
}

static int by_weight(const void *left, const void *right)
{
    const struct hot_group *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->path, b->path);
}

static int by_thread_count(const void *left, const void *right)
{
    const struct hot_group *a = left, *b = right;
    return COMPARE(b->threads.count, a->threads.count) ?: by_weight(left, right);
}

void hot_frames_find(const struct hot_window *window, struct paths *paths, enum hot_order order,
                     struct hot_groups *groups)
{
    hot_frames_free(groups);
    VECTOR(struct load) loads = {0};
    struct keyset load_keys = {0};
    for (size_t i = 0; i < window->samples.count; i++) {
        const struct hot_sample *sample = &window->samples.items[i];
        uint64_t key[] = {sample->thread, sample->path};
        uint32_t index = keyset_add(&load_keys, key, sizeof(key));
        if (index >= loads.count)
            vector_push(&loads, {{sample->thread, NULL}, sample->path, 0});
        loads.items[index].thread.name = sample->thread_name;
        loads.items[index].weight += sample->weight;
    }
    keyset_free(&load_keys);
    vector_sort(&loads, by_thread);

    struct map group_of_path = {0}; /* Plus 1. */
    for (size_t first = 0, end = 0; first < loads.count; first = end) {
        struct hot_thread thread = loads.items[first].thread;
        struct descent descent = {.paths = paths, .loads = &loads.items[first]};
        for (; end < loads.count && loads.items[end].thread.id == thread.id; end++)
            descent.total += loads.items[end].weight;
        descent.count = end - first;
        descent.weight = descent.total;
        uint32_t path = find_chain(&descent);
        uint64_t *place = map_at(&group_of_path, path);
        if (!*place || !groups->items) {
            vector_push(groups, {.path = path});
            *place = groups->count;
        }
        struct hot_group *group = &groups->items[*place - 1];
        group->weight += descent.weight;
        group->total += descent.total;
        vector_push(&group->threads, thread);
    }
    vector_sort(groups, order == HOT_BY_THREADS ? by_thread_count : by_weight);
    map_free(&group_of_path);
    vector_free(&loads);
}

void hot_frames_free(struct hot_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        vector_free(&groups->items[i].threads);
    vector_free(groups);
}
