#include "analysis/leak/leads.h"

#include <math.h>

/* Stacks that begin with so many equal frames are one lead. Which caller freed an owner may be
 * the very fault, so that takes more than where the others are freed. */
enum { TELLING_FRAMES = 3, TELLING_FRAMES_OF_OTHERS = 2 };
#define LEAST_SHARE 0.1

static uint32_t common_depth(const struct series_lead *one, const struct series_lead *other)
{
    uint32_t depth = 0;
    while (depth < one->depth && depth < other->depth && one->frames[depth] == other->frames[depth])
        depth++;
    return depth;
}

static bool are_alike(const struct series_lead *one, const struct series_lead *other)
{
    const uint32_t depth = common_depth(one, other);
    const uint32_t enough =
        one->kind == LEAD_OTHERS_FREED ? TELLING_FRAMES_OF_OTHERS : TELLING_FRAMES;
    return one->kind == other->kind && one->field == other->field &&
           (one->field || one->owner == other->owner) &&
           (depth >= enough || (depth == one->depth && depth == other->depth));
}

/* What happened to the leaked blocks themselves comes before what happened to the others. */
static int likeliest_first(const void *left, const void *right)
{
    const struct series_lead *a = left, *b = right;
    return COMPARE(a->kind == LEAD_OTHERS_FREED, b->kind == LEAD_OTHERS_FREED)
               ?: COMPARE(b->blocks, a->blocks) ?: COMPARE(a->distance, b->distance) ?: COMPARE(*a->frames, *b->frames);
}

struct leads leads_of(const struct series *series, const struct finding *finding)
{
    struct leads leads = {0};
    const bool is_lost = finding->reach == REACH_LOST;
    if (finding->verdict > VERDICT_UNSURE || finding->probable_bytes)
        return leads;
    VECTOR(struct series_lead) merged = {0};
    double all = 0, tops = 0;
    for (size_t i = 0; i < finding->path_count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        const struct series_leads *own = is_lost ? &site->lost.leads : &site->held.leads;
        if (is_lost && !leads.contents)
            leads.contents = site->lost.contents;
        all += own->all_blocks;
        tops += own->top_blocks;
        for (const struct series_lead *lead = own->first; lead; lead = lead->next) {
            struct series_lead *like = merged.items, *end = like + merged.count;
            while (like < end && !are_alike(like, lead))
                like++;
            if (like == end) {
                vector_push(&merged, *lead);
                continue;
            }
            like->depth = common_depth(like, lead);
            like->offset = like->offset == lead->offset ? lead->offset : LEADS_SEVERAL_OFFSETS;
            like->blocks += lead->blocks;
            like->seen += lead->seen;
        }
    }
    vector_sort(&merged, likeliest_first);
    for (size_t i = 0; i < merged.count && leads.count < LEADS_MOST; i++) {
        const struct series_lead *lead = &merged.items[i];
        const double share =
            fmin(1, lead->blocks / fmax(1, lead->kind == LEAD_OTHERS_FREED ? all : tops));
        if (share >= LEAST_SHARE)
            leads.items[leads.count++] = (struct finding_lead){*lead, share};
    }
    vector_free(&merged);
    return leads;
}

void leads_frames(const struct series *series, const struct series_lead *lead,
                  struct frame_list *frames)
{
    frames->count = 0;
    for (size_t i = 0; i < lead->depth; i++)
        vector_push(frames, series->paths.frames.items[lead->frames[i]]);
}
