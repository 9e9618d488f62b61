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

/* Which block is the top of a lost cycle is chance, so all that were watched count. */
static double counted_blocks(const struct series_leads *leads)
{
    for (const struct series_lead *lead = leads->first; lead; lead = lead->next)
        if (lead->kind == LEAD_COUNT_RAISED)
            return leads->left_blocks;
    return leads->top_blocks;
}

/* One block's count can rise at several places that read alike, so those do not add up. */
static bool is_repeated_rise(const struct series_lead *lead, const struct series_lead *first)
{
    for (const struct series_lead *other = first; other && lead->kind == LEAD_COUNT_RAISED;
         other = other->next)
        if (are_alike(lead, other) &&
            (COMPARE(other->blocks, lead->blocks) ?: COMPARE(lead->distance, other->distance)
                                                  ?: COMPARE(other, lead)) > 0)
            return true;
    return false;
}

/* What happened to the leaked blocks themselves comes before what happened to the others, and their
 * count before their owner, which may well have released them. Of equal leads, the one deep in a
 * library is the less likely to be the bug. */
static int likeliest_first(const void *left, const void *right)
{
    static const int ranks[LEAD_KINDS] = {[LEAD_COUNT_RAISED] = -1, [LEAD_OTHERS_FREED] = 1};
    const struct series_lead *a = left, *b = right;
    return COMPARE(ranks[a->kind], ranks[b->kind]) ?: COMPARE(b->blocks, a->blocks)
               ?: COMPARE(a->distance, b->distance) ?: COMPARE(*a->frames, *b->frames);
}

struct leads leads_of(const struct series *series, const struct finding *finding)
{
    struct leads leads = {0};
    const bool is_lost = finding->reach == REACH_LOST;
    if (finding->verdict > VERDICT_UNSURE || finding->probable_bytes)
        return leads;
    VECTOR(struct series_lead) merged = {0};
    double all = 0, tops = 0, counted = 0, offered_tops = 0;
    for (size_t i = 0; i < finding->path_count; i++) {
        const struct series_site *site = &series->sites.items[finding->sites.items[i]];
        const struct series_leads *own = is_lost ? &site->lost.leads : &site->held.leads;
        if (is_lost && !leads.contents)
            leads.contents = site->lost.contents;
        if (is_lost && site->lost.count_size &&
            (COMPARE(own->top_blocks, offered_tops)
                 ?: COMPARE(site->lost.count_size, leads.count_size)) > 0) {
            offered_tops = own->top_blocks;
            leads.count_size = site->lost.count_size;
        }
        all += own->all_blocks;
        tops += own->top_blocks;
        counted += counted_blocks(own);
        for (const struct series_lead *lead = own->first; lead; lead = lead->next) {
            if (is_repeated_rise(lead, own->first))
                continue;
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
        const double basis = lead->kind == LEAD_OTHERS_FREED   ? all
                             : lead->kind == LEAD_COUNT_RAISED ? counted
                                                               : tops;
        const double share = fmin(1, lead->blocks / fmax(1, basis));
        if (share >= LEAST_SHARE)
            leads.items[leads.count++] = (struct finding_lead){*lead, share};
    }
    if (leads.count && leads.items->lead.kind == LEAD_COUNT_RAISED)
        leads.count_size = 0;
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
