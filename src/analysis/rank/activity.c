#include "analysis/rank/activity.h"

/* The window moves in about this many steps, however often it is updated. */
enum { HISTORY_STEPS = 20 };

static void forget_oldest(struct activity *activity)
{
    struct activity_moment *moments = activity->history.items;
    vector_free(&moments->paths);
    memmove(moments, moments + 1, --activity->history.count * sizeof(*moments));
}

static void fill_rows(struct activity *activity, const struct activity_moment *now,
                      const double *objects)
{
    const struct activity_moment *then =
        activity->history.count ? activity->history.items : &(struct activity_moment){0};
    activity->elapsed = now->elapsed;
    activity->span = now->elapsed - then->elapsed;
    activity->rows.count = 0;
    activity->total = (struct activity_row){0};
    double per_second = activity->span > 0 ? 1 / activity->span : 0;
    for (size_t path = 0; path < now->paths.count; path++) {
        struct activity_bytes new = now->paths.items[path];
        struct activity_bytes old =
            path < then->paths.count ? then->paths.items[path] : (struct activity_bytes){0};
        struct activity_row row = {path,
                                   {new.live, (new.live - old.live) * per_second,
                                    (new.allocated - old.allocated) * per_second},
                                   objects[path]};
        if (!new.live && !old.live &&new.allocated == old.allocated)
            continue;
        vector_push(&activity->rows, row);
        for (size_t i = 0; i < ACTIVITY_MEASURES; i++)
            activity->total.values[i] += row.values[i];
        activity->total.live_objects += row.live_objects;
    }
}

static uint64_t site_key(size_t process, uint64_t id)
{
    return (uint64_t)process << 32 | id;
}

void activity_update(struct activity *activity, const struct profile *profiles,
                     size_t profile_count, double window)
{
    struct activity_moment now = {.elapsed = profiles->snapshot.elapsed};
    VECTOR(double) objects = {0};
    activity->sites.count = 0;
    map_free(&activity->place_of_site);
    for (size_t process = 0; process < profile_count; process++) {
        const struct profile *profile = &profiles[process];
        uint32_t *paths = paths_add_profile(&activity->paths, profile);
        vector_extend(&now.paths, activity->paths.list.count - now.paths.count);
        vector_extend(&objects, now.paths.count - objects.count);
        for (size_t i = 0; i < profile->samples.count; i++) {
            const struct sample *sample = &profile->samples.items[i];
            now.paths.items[paths[i]].live += sample->values[HEAP_INUSE_SPACE];
            now.paths.items[paths[i]].allocated += sample->values[HEAP_ALLOC_SPACE];
            objects.items[paths[i]] += sample->values[HEAP_INUSE_OBJECTS];
            vector_push(&activity->sites, {paths[i], sample->thread});
            *map_at(&activity->place_of_site,
                    site_key(process, sample->site ? sample->site->id : 0)) = activity->sites.count;
        }
        free(paths);
    }
    while (activity->history.count > 1 &&
           activity->history.items[1].elapsed <= now.elapsed - window)
        forget_oldest(activity);
    fill_rows(activity, &now, objects.items);

    size_t count = activity->history.count;
    if (!count ||
        now.elapsed - activity->history.items[count - 1].elapsed >= window / HISTORY_STEPS)
        vector_push(&activity->history, now);
    else
        vector_free(&now.paths);
    vector_free(&objects);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct activity_row *a = left, *b = right;
    enum activity_measure measure = *(const enum activity_measure *)context;
    return COMPARE(b->values[measure], a->values[measure])
               ?: COMPARE(b->values[ACTIVITY_LIVE], a->values[ACTIVITY_LIVE])
               ?: COMPARE(a->path, b->path);
}

void activity_sort(struct activity *activity, enum activity_measure measure)
{
    vector_sort_with(&activity->rows, compare_rows, &measure);
}

const struct activity_site *activity_site(const struct activity *activity, size_t process,
                                          uint64_t id)
{
    uint64_t place = map_get(&activity->place_of_site, site_key(process, id));
    return place ? &activity->sites.items[place - 1] : NULL;
}

void activity_free(struct activity *activity)
{
    while (activity->history.count)
        forget_oldest(activity);
    vector_free(&activity->history);
    vector_free(&activity->sites);
    vector_free(&activity->rows);
    map_free(&activity->place_of_site);
    paths_free(&activity->paths);
    *activity = (struct activity){0};
}
