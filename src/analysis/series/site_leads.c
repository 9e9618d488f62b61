#include "analysis/series/site_leads.h"

static const uint32_t *add_frames(struct series *series, const struct profile *profile,
                                  struct lead_stack stack, uint32_t *depth)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < stack.depth; i++)
        profile_location_frames(profile, stack.locations[i], &frames);
    uint32_t *indexes = arena_allocate(&series->arena, frames.count * sizeof(*indexes));
    for (size_t i = 0; i < frames.count; i++)
        indexes[i] = paths_add_frame(&series->paths, &frames.items[i]);
    *depth = (uint32_t)frames.count;
    vector_free(&frames);
    return indexes;
}

static void add_lead(struct series *series, const struct profile *profile, const struct lead *lead,
                     struct series_leads *leads)
{
    struct series_lead *added = arena_allocate(&series->arena, sizeof(*added));
    *added = (struct series_lead){leads->first,         lead->kind,   (double)lead->seen,
                                  (double)lead->blocks, lead->offset, lead->owner_size,
                                  .field = lead->field};
    added->frames = add_frames(series, profile, lead->stack, &added->depth);
    added->owner_frames = add_frames(series, profile, lead->owner, &added->owner_depth);
    leads->first = added;
}

void site_leads_add(struct series *series, const struct profile *profile, const struct reach *reach,
                    struct series_lost *lost, struct series_held *held)
{
    struct series_leads *const leads[] = {&held->leads, &lost->leads};
    for (size_t i = 0; i < COUNT_OF(leads); i++) {
        leads[i]->all_blocks += (double)reach->basis[i].freed + (double)reach->basis[i].left;
        leads[i]->top_blocks += (double)reach->basis[i].tops;
    }
    for (const struct lead *lead = reach->leads; lead; lead = lead->next)
        add_lead(series, profile, lead, leads[lead->is_lost]);
    const struct content **end = &lost->contents;
    for (const struct content *content = *end ? NULL : reach->contents; content;
         content = content->next) {
        struct content *copy = arena_copy(&series->arena, content, sizeof(*content));
        *end = copy;
        end = &copy->next;
    }
}
