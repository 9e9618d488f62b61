#include "analysis/series/site_leads.h"

#include "analysis/blame/name_hints.h"
#include "analysis/blame/origin.h"

static bool is_allocators(const struct frame *frame)
{
    return origin_of(frame, NULL, NULL) == ORIGIN_RUNTIME ||
           name_hints_of(frame->function) & HINT_IS_ALLOCATOR;
}

/* Fills `frames`, and returns the level of the first that is more than an allocator's. */
static size_t list_frames(const struct profile *profile, struct lead_stack stack,
                          struct frame_list *frames)
{
    frames->count = 0;
    for (size_t i = 0; i < stack.depth; i++)
        profile_location_frames(profile, stack.locations[i], frames);
    size_t first = 0;
    while (first < frames->count && is_allocators(&frames->items[first]))
        first++;
    return first < frames->count ? first : 0;
}

static void add_lead(struct series *series, const struct profile *profile, const struct lead *lead,
                     struct series_leads *leads)
{
    struct series_lead *added = arena_allocate(&series->arena, sizeof(*added));
    *added = (struct series_lead){leads->first,         lead->kind,   (double)lead->seen,
                                  (double)lead->blocks, lead->offset, lead->owner_size,
                                  .field = lead->field};
    struct frame_list frames = {0};
    size_t first = list_frames(profile, lead->owner, &frames);
    added->owner = frames.count ? frames.items[first].function : NULL;
    first = list_frames(profile, lead->stack, &frames);
    uint32_t *indexes = arena_allocate(&series->arena, (frames.count - first) * sizeof(*indexes));
    for (size_t i = first; i < frames.count; i++)
        indexes[added->depth++] = paths_add_frame(&series->paths, &frames.items[i]);
    added->frames = indexes;
    leads->first = added;
    vector_free(&frames);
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
