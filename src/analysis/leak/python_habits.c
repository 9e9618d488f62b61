#include "analysis/leak/python_habits.h"

#define LARGEST_HABITUAL_LOSS 65536.0
#define NEARLY_ALL 0.9

enum { SMALLEST_CONTAINER = 4096 };

static bool is_own(const struct frame *frame)
{
    return origin_of(frame, NULL, NULL) == ORIGIN_OWN;
}

static bool loads_module(const struct frame *frame)
{
    return frame->language == LANGUAGE_PYTHON && strcmp(frame->function, "_find_and_load") == 0 &&
           frame->file && strstr(frame->file, "importlib");
}

static bool is_import(const struct series *series, uint32_t site)
{
    const struct path *path = &series->paths.list.items[site];
    /* The user's own module may do all of the program's work while it is being imported. */
    for (size_t level = 0; series->last.has_python && level < path->depth; level++) {
        const struct frame *frame = &series->paths.frames.items[path->frames[level]];
        if (loads_module(frame))
            return true;
        if (frame->language == LANGUAGE_PYTHON && is_own(frame))
            break;
    }
    return false;
}

bool python_habits_is_import(const struct series *series, const struct finding *finding)
{
    return is_import(series, *finding->sites.items);
}

size_t python_habits_end_of_imports(const struct series *series, size_t point)
{
    double *live = memory_zeroed(series->points.count, sizeof(*live));
    for (uint32_t site = 0; site < series->sites.count; site++)
        if (is_import(series, site))
            series_add_history(series, site, live, NULL);
    size_t end = 0;
    while (end < point && live[end] < NEARLY_ALL * live[point])
        end++;
    free(live);
    return end;
}

bool python_habits_explain_loss(const struct series *series, const struct finding *finding,
                                double bytes)
{
    if (!series->last.has_python)
        return false;
    if (!finding)
        return bytes < LARGEST_HABITUAL_LOSS;
    const struct frame *blamed = series_blamed_frame(series, *finding->sites.items);
    if (blamed->language == LANGUAGE_NATIVE && is_own(blamed))
        return false;
    return python_habits_is_import(series, finding) ||
           (bytes < LARGEST_HABITUAL_LOSS && finding->verdict != VERDICT_LEAK);
}

const struct chain_link *python_habits_container(const struct holder *holder)
{
    const struct chain_link *largest = NULL;
    for (size_t i = 0; i < holder->link_count; i++)
        if (holder->chain[i].size >= (largest ? largest->size : SMALLEST_CONTAINER))
            largest = &holder->chain[i];
    return largest;
}
