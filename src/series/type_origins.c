#include "series/type_origins.h"

#include "analysis/blame/blame.h"

/* Sites that differ only in their callers are one origin. */
static void add_origin(struct inspected_type *type, const struct frame *frame, uint64_t bytes,
                       struct map *sums)
{
    const uint64_t key =
        map_hash(map_hash((uintptr_t)type) + (uintptr_t)frame->function) + frame->line;
    const uint64_t sum = *map_at(sums, key) += bytes;
    type->sampled_bytes += bytes;
    if (sum > type->origin.sampled_bytes)
        type->origin = (struct inspected_origin){frame->function, frame->file, frame->line, sum};
}

struct error *type_origins_name(struct loader *loader, const struct source *source,
                                struct inspection *inspection)
{
    struct profile profile;
    TRY(loader_read_process(loader, source, &profile));
    struct blame *blame = blame_new(&profile, &loader->blame_rules);
    struct map sample_of_site = {0}, type_of_name = {0}, sums = {0};
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile.samples.count; i++)
        if (profile.samples.items[i].site)
            *map_at(&sample_of_site, profile.samples.items[i].site->id) = i + 1;
    for (size_t i = 0; i < inspection->types.count; i++)
        *map_at(&type_of_name, (uintptr_t)inspection->types.items[i].name) = i;
    for (size_t i = 0; i < inspection->sampled.count; i++) {
        const struct inspected_site *site = &inspection->sampled.items[i];
        const uint64_t sample = map_get(&sample_of_site, site->id);
        frames.count = 0;
        if (sample)
            profile_sample_frames(&profile, &profile.samples.items[sample - 1], &frames);
        if (frames.count)
            add_origin(&inspection->types.items[map_get(&type_of_name, (uintptr_t)site->type)],
                       &frames.items[blame_frame(blame, frames.items, frames.count)], site->bytes,
                       &sums);
    }
    vector_free(&frames);
    map_free(&sample_of_site);
    map_free(&type_of_name);
    map_free(&sums);
    blame_free(blame);
    profile_free(&profile);
    return NULL;
}
