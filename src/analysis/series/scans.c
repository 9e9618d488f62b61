#include "analysis/series/scans.h"

#include <math.h>

#include "analysis/leak/model.h"
#include "util/intern.h"
#include "util/map.h"

enum { MOST_OWNERS = 64 };

static const uint32_t *add_frames(struct series *series, const struct profile *profile,
                                  struct lead_stack stack, uint32_t *depth)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < stack.depth; i++)
        profile_location_frames(profile, stack.locations[i], &frames);
    uint32_t *indexes = arena_allocate(&series->arena, frames.count * sizeof(*indexes));
    /* Few frames are shown, so a function that calls itself, or is partly inlined, takes one. */
    *depth = 0;
    for (size_t i = 0; i < frames.count; i++)
        if (!i || frames.items[i].function != frames.items[i - 1].function)
            indexes[(*depth)++] = paths_add_frame(&series->paths, &frames.items[i]);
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

static void add_leads(struct series *series, const struct profile *profile,
                      const struct reach *reach, struct series_lost *lost, struct series_held *held)
{
    struct series_leads *const leads[] = {&held->leads, &lost->leads};
    for (size_t i = 0; i < COUNT_OF(leads); i++) {
        leads[i]->all_blocks += (double)reach->basis[i].freed + (double)reach->basis[i].left;
        leads[i]->left_blocks += (double)reach->basis[i].left;
        leads[i]->top_blocks += (double)reach->basis[i].tops;
    }
    for (const struct lead *lead = reach->leads; lead; lead = lead->next)
        add_lead(series, profile, lead, leads[lead->is_lost]);
    lost->count_size = lost->count_size ?: reach->count_size;
    const struct content **end = &lost->contents;
    for (const struct content *content = *end ? NULL : reach->contents; content;
         content = content->next) {
        struct content *copy = arena_copy(&series->arena, content, sizeof(*content));
        *end = copy;
        end = &copy->next;
    }
}

/* Adds one sample's part. `site_of_id` gives a site of the series, plus 1. */
static void add_reach(struct series *series, const struct profile *profile,
                      const struct sample *sample, const struct map *site_of_id,
                      struct series_lost *lost, struct series_held *held)
{
    const struct reach *reach = sample->site->reach;
    lost->bytes += (double)sample->values[HEAP_LOST_SPACE];
    lost->sampled_bytes += (double)reach->sampled_lost_bytes;
    lost->objects += (double)sample->values[HEAP_LOST_OBJECTS];
    lost->variance += sample->variances[HEAP_LOST_SPACE];
    lost->indirect_bytes += (double)reach->indirect_bytes;
    lost->late_bytes += (double)reach->late_bytes;
    lost->probable_bytes += (double)reach->probably_bytes;
    lost->hides_pointers |= reach->hides_pointers;
    /* Several rows may be one site, as when the compiler has unrolled a loop. */
    if (reach->owner_count && lost->owner_count < MOST_OWNERS) {
        struct lost_owner *owners = arena_allocate(
            &series->arena, (lost->owner_count + reach->owner_count) * sizeof(*owners));
        for (size_t i = 0; i < lost->owner_count; i++)
            owners[i] = lost->owners[i];
        for (size_t i = 0; i < reach->owner_count; i++)
            owners[lost->owner_count++] = (struct lost_owner){
                (int64_t)map_get(site_of_id, reach->owners[i].site) - 1, reach->owners[i].bytes};
        lost->owners = owners;
    }

    add_leads(series, profile, reach, lost, held);

    /* A scan measures mappings, but does not judge them. */
    double judged = sample->kind == KIND_MMAP ? 0 : (double)reach->scanned_bytes;
    double bytes = fmax(0, judged - (double)sample->values[HEAP_LOST_SPACE] -
                               (double)reach->probably_bytes - (double)reach->withdrawn_bytes);
    if (bytes > held->bytes) {
        size_t count = reach->holder.link_count;
        struct chain_link *chain =
            count ? arena_copy(&series->arena, reach->holder.chain, count * sizeof(*chain)) : NULL;
        for (size_t i = 0; i < count; i++)
            chain[i].site = chain[i].site ? (int64_t)map_get(site_of_id, chain[i].site) : 0;
        held->holder = reach->holder;
        held->holder.chain = chain;
        held->root_module = reach->holder.module == NO_MODULE
                                ? NULL
                                : profile->modules.items[reach->holder.module].path;
    }
    held->bytes += bytes;
    held->depth = reach->depth > held->depth ? reach->depth : held->depth;
    held->measured_bytes += profile->snapshot.scan.knows_resident && !sample->site->is_unsampled
                                ? (double)reach->scanned_bytes
                                : 0;
    held->resident_bytes += (double)reach->resident_bytes;
    held->pinned_bytes += (double)reach->pinned_bytes;
}

void scans_add(struct series *series, const struct profile *profile, const uint32_t *site_of)
{
    const struct scan_summary *scan = &profile->snapshot.scan, *known = &series->last.scan;
    series->was_signalled |= scan->follows_signal || scan->skipped.cause == intern("signal");
    if (scan->cause == known->cause && scan->number == known->number &&
        scan->elapsed == known->elapsed)
        return;
    series->earlier_scan_elapsed = known->elapsed;
    series->signal_elapsed =
        scan->cause == intern("signal") ? scan->elapsed : series->signal_elapsed;
    for (size_t i = 0; i < profile->modules.count; i++) {
        suppressions_add_module(&series->lost_suppressions, &profile->modules.items[i]);
        series->ignores_losses |= profile->modules.items[i].lsan.is_off;
        series->unread_setting = profile->modules.items[i].lsan.unread ?: series->unread_setting;
    }
    suppressions_add_known(&series->lost_suppressions);
    struct map site_of_id = {0};
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].site)
            *map_at(&site_of_id, profile->samples.items[i].site->id) = site_of[i] + 1;
    struct series_site *sites = series->sites.items;
    struct series_held *held = memory_zeroed(series->sites.count, sizeof(*held));
    for (size_t i = 0; i < series->sites.count; i++)
        sites[i].lost = (struct series_lost){.earlier_bytes = sites[i].lost.bytes};
    /* A site of several rows gets the type of the largest. */
    int64_t *typed_bytes = memory_zeroed(series->sites.count, sizeof(*typed_bytes));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        const struct reach *reach = sample->site ? sample->site->reach : NULL;
        if (!reach)
            continue;
        add_reach(series, profile, sample, &site_of_id, &sites[site_of[i]].lost, &held[site_of[i]]);
        if (reach->type.name && reach->scanned_bytes >= typed_bytes[site_of[i]]) {
            typed_bytes[site_of[i]] = reach->scanned_bytes;
            sites[site_of[i]].type = reach->type;
        }
    }
    free(typed_bytes);
    /* By the exit, the program may have freed or dropped what a site held all run. */
    bool is_at_exit = scan->cause == intern("exit");
    for (size_t i = 0; i < series->sites.count; i++) {
        held[i].point = series->points.count;
        held[i].cause = scan->cause;
        if (!is_at_exit || (held[i].bytes >= MOST * sites[i].held.bytes &&
                            held[i].measured_bytes >= MOST * sites[i].held.measured_bytes))
            sites[i].held = held[i];
    }
    free(held);
    map_free(&site_of_id);
}

static uint64_t hash_of_path(const struct series *series, uint32_t site)
{
    const struct path *path = &series->paths.list.items[site];
    uint64_t hash = path->kind;
    for (size_t i = 0; i < path->depth; i++) {
        const struct frame *frame = &series->paths.frames.items[path->frames[i]];
        hash = map_hash(map_hash(hash ^ (uintptr_t)frame->function) + frame->line);
    }
    return hash;
}

/* A loss is inherited if the parent has it too, and its blocks are older than the fork. The totals
 * also count blocks without samples, of which the same share is taken. */
void series_set_parent(struct series *series, const struct series *parent)
{
    series->parent = parent;
    struct scan_summary *scan = &series->last.scan;
    if (!parent || !series->last.forked || !scan->lost_bytes)
        return;
    struct map lost_of_path = {0};
    for (uint32_t i = 0; i < parent->sites.count; i++)
        *map_at(&lost_of_path, hash_of_path(parent, i)) +=
            change_log_bounded(parent->sites.items[i].lost.sampled_bytes);
    double before = 0, after = 0;
    for (uint32_t i = 0; i < series->sites.count; i++) {
        struct series_lost *lost = &series->sites.items[i].lost;
        double old = 0;
        for (size_t j = 0; j < SNAPSHOT_BIRTH_BUCKETS; j++)
            if ((double)j * series->ages->width <= series->last.forked)
                old += series->ages->sites.items[i].bytes[j];
        double inherited = fmin(old, (double)map_get(&lost_of_path, hash_of_path(series, i)));
        double own =
            lost->bytes - inherited > TRIFLE * lost->bytes ? 1 - inherited / lost->bytes : 0;
        before += lost->bytes;
        lost->inherited_bytes = (1 - own) * lost->bytes;
        after += lost->bytes *= own;
        lost->sampled_bytes *= own;
        lost->objects *= own;
        lost->variance *= own;
        lost->indirect_bytes *= own;
        lost->late_bytes *= own;
    }
    map_free(&lost_of_path);
    double share =
        before ? after / before
               : fmax(0, 1 - (double)parent->last.scan.lost_bytes / (double)scan->lost_bytes);
    scan->lost_blocks = change_log_bounded(share * (double)scan->lost_blocks);
    scan->lost_bytes = change_log_bounded(share * (double)scan->lost_bytes);
    scan->sampled_lost_bytes = change_log_bounded(share * (double)scan->sampled_lost_bytes);
}
