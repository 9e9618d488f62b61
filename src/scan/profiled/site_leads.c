#include "scan/profiled/site_leads.h"

#include "heaps/recorded.h"
#include "scan/contents.h"

enum {
    SEVERAL_OFFSETS = UINT16_MAX,
    LEAST_HELD_BLOCKS = 8,
    LEAST_HELD_SHARE = 100,
    MEMBERS_WEIGHT = 16, /* the fix is for the owner, so its members' bytes count so much less */
    KEPT = SCAN_MOST_LEADS / (SUSPECTS_LOST + SUSPECTS_HELD) / 2, /* stamps, and as many frees */
};

static void choose(const struct census *census, struct suspects *suspects, enum fate fate,
                   unsigned most, struct amount least)
{
    struct suspect *list = suspects->items + suspects->count;
    unsigned count = 0;
    for (uint32_t id = 1; id <= census->sites.count; id++) {
        const struct stratum *stratum = &census->strata[id][fate];
        const uint64_t rank =
            stratum->all.bytes - stratum->indirect.bytes + stratum->indirect.bytes / MEMBERS_WEIGHT;
        if (!stratum->site || stratum->all.objects < least.objects ||
            stratum->all.bytes < least.bytes || (count == most && rank <= list[most - 1].rank))
            continue;
        unsigned place = count < most ? count++ : most - 1;
        for (; place && list[place - 1].rank < rank; place--)
            list[place] = list[place - 1];
        list[place] = (struct suspect){id, fate, rank};
    }
    suspects->count += count;
}

void site_leads_choose_suspects(const struct census *census, struct suspects *suspects)
{
    uint64_t held = 0;
    for (uint32_t id = 1; id <= census->sites.count; id++)
        held += census->strata[id][FATE_HELD].all.bytes;
    choose(census, suspects, FATE_LOST, SUSPECTS_LOST, (struct amount){1, 0});
    choose(census, suspects, FATE_HELD, SUSPECTS_HELD,
           (struct amount){LEAST_HELD_BLOCKS, held / LEAST_HELD_SHARE});
}

/* The weightiest events of one suspect. In each, `seen` and `weight` are for its blocks alone. */
struct best {
    struct call_event stamps[KEPT], frees[KEPT];
};

struct search {
    const struct census *census;
    uint8_t (*suspect_of)[FATE_LOST + 1]; /* by call site: an index, plus 1 */
    struct best *best;
    SCRATCH_ARRAY(struct call_event) pointers; /* to suspects: stored, dangling or released */
};

/* The elements of one array are one lead. */
static void keep_if_weighty(struct call_event kept[KEPT], const struct call_event *event)
{
    struct call_event *lightest = kept;
    for (struct call_event *other = kept; other < kept + KEPT; other++) {
        if (other->weight && other->kind == event->kind && other->place == event->place &&
            other->owner == event->owner) {
            other->offset = SEVERAL_OFFSETS;
            other->seen += event->seen;
            other->weight += event->weight;
            return;
        }
        lightest = other->weight < lightest->weight ? other : lightest;
    }
    if (event->weight > lightest->weight)
        *lightest = *event;
}

static bool is_known(const struct census *census, const struct call_event *event)
{
    const size_t count = census->sites.count;
    return event->site && event->site <= count && event->place && event->place <= count &&
           event->owner <= count && event->seen;
}

static void add_note(void *context, const void *item)
{
    struct search *search = context;
    const struct call_event *event = item;
    if (!is_known(search->census, event))
        return;
    const uint8_t *suspects = search->suspect_of[event->site];
    if (event->kind != EVENT_OTHERS_FREED && (suspects[FATE_HELD] || suspects[FATE_LOST]))
        SCRATCH_PUSH(search->census->samples->scan->target->scratch, &search->pointers, *event);
    for (int fate = FATE_HELD; fate <= FATE_LOST; fate++)
        if (event->kind == EVENT_OTHERS_FREED && suspects[fate])
            keep_if_weighty(search->best[suspects[fate] - 1].frees, event);
}

/* Whether the stamp's field gets its pointers to these blocks because they reuse the address of one
 * that was freed. A block that realloc grows in place only seems to. */
static bool is_dangling(const struct search *search, const struct call_event *stamp)
{
    int64_t balance = 0;
    for (size_t i = 0; i < search->pointers.count; i++) {
        const struct call_event *seen = &search->pointers.items[i];
        if (seen->kind != EVENT_RELEASED && seen->site == stamp->site &&
            seen->owner == stamp->owner && seen->offset == stamp->offset)
            balance += seen->kind == EVENT_REUSED ? (int64_t)seen->seen : -(int64_t)seen->seen;
    }
    return balance > 0 && !search->census->sites.items[stamp->site - 1].resizes;
}

/* How many blocks `found` stamped ones stand for. */
static uint64_t weigh(const struct census *census, const struct call_event *stamp, uint64_t found)
{
    if (stamp->kind != EVENT_OVERWRITTEN)
        return found * stamp->weight / stamp->seen;
    const struct tagged_site *owner = &census->sites.items[stamp->owner - 1];
    uint64_t owners = owner->freed;
    for (int fate = 0; fate < FATES; fate++)
        owners += census->strata[stamp->owner][fate].all.objects;
    return owners > owner->followed && owner->followed ? found * owners / owner->followed : found;
}

static bool has_risen_at(const struct call_event *event, unsigned place)
{
    bool has_risen = false;
    for (unsigned i = 0; i < CALL_EVENT_RISES; i++)
        has_risen |= event->rises[i] == place;
    return has_risen;
}

/* Makes a lead of a place where the word of stamp `first` rose, unless an earlier stamp has done
 * so, or more of the blocks for which it rose there were freed than are left. */
static void add_rise(const struct search *search, uint64_t (*found)[FATES], size_t first,
                     enum fate fate, unsigned place)
{
    const struct census *census = search->census;
    struct call_event lead = census->stamps.items[first];
    uint64_t watched = 0, freed = 0;
    lead.place = (uint16_t)place;
    lead.seen = 0;
    for (size_t i = 0; i < census->stamps.count; i++) {
        const struct call_event *stamp = &census->stamps.items[i];
        if (stamp->kind != lead.kind || stamp->site != lead.site || stamp->offset != lead.offset ||
            !found[i][fate])
            continue;
        watched += found[i][fate];
        if (!has_risen_at(stamp, place))
            continue;
        if (i < first)
            return;
        lead.seen += found[i][fate];
        freed += stamp->outlived;
    }
    for (size_t i = 0; i < search->pointers.count; i++) {
        const struct call_event *note = &search->pointers.items[i];
        if (note->site == lead.site && note->offset == lead.offset && has_risen_at(note, place))
            freed += note->seen;
    }
    if (lead.seen <= freed || !is_known(census, &lead))
        return;
    lead.weight = census->strata[lead.site][fate].all.objects * lead.seen / watched;
    keep_if_weighty(search->best[search->suspect_of[lead.site][fate] - 1].stamps, &lead);
}

/* A count that has changed since its watch ended has rises and falls that nobody saw. */
static bool is_current(const struct scan *scan, uint32_t block, const struct call_event *stamp)
{
    uint32_t count;
    return stamp->kind != EVENT_COUNT_RAISED ||
           (target_read(scan->target, block_index_span(&scan->blocks, block).start + stamp->offset,
                        &count, sizeof count) &&
            count == stamp->count);
}

/* A stamp tells nothing if most of its blocks were freed after all, or are held while others are
 * lost. Nor does it if it comes from a neighbour in the container that still holds them. */
static void add_stamps(const struct summary *summary, const struct search *search)
{
    const struct census *census = search->census;
    const struct scan *scan = summary->samples->scan;
    uint64_t(*found)[FATES] =
        scratch_get(scan->target->scratch, (census->stamps.count + 1) * sizeof *found);
    for (uint32_t id = 1; found && id <= scan->blocks.count; id++) {
        const int stamp = census->tags[id].id - CALL_SITE_LIMIT - 1;
        if (stamp >= 0 && is_current(scan, id, &census->stamps.items[stamp]))
            found[stamp][summary_fate(summary, id)]++;
    }
    for (size_t i = 0; found && i < census->stamps.count; i++) {
        struct call_event stamp = census->stamps.items[i];
        const enum fate fate = found[i][FATE_LOST] > found[i][FATE_HELD] ? FATE_LOST : FATE_HELD;
        if (stamp.kind >= EVENT_KINDS || !is_known(census, &stamp) || !stamp.owner ||
            !found[i][fate] || !search->suspect_of[stamp.site][fate])
            continue;
        for (unsigned rise = 0; rise < CALL_EVENT_RISES && stamp.rises[rise]; rise++)
            add_rise(search, found, i, fate, stamp.rises[rise]);
        if (stamp.kind == EVENT_COUNT_RAISED || found[i][fate] <= stamp.outlived ||
            is_dangling(search, &stamp))
            continue;
        if (fate == FATE_HELD && call_sites_are_alike(&census->sites.items[stamp.site - 1],
                                                      &census->sites.items[stamp.owner - 1]))
            continue;
        stamp.weight = weigh(census, &stamp, found[i][fate]);
        stamp.seen = found[i][fate];
        keep_if_weighty(search->best[search->suspect_of[stamp.site][fate] - 1].stamps, &stamp);
    }
}

/* A block that is lost for a reference or two has that count in it. So a second run is worth
 * offering if the first few of a suspect's blocks have so small a number at one place. */
static void look_for_counts(struct summary *summary, const struct search *search,
                            const struct suspects *suspects)
{
    enum { MOST_BLOCKS = 8, MOST_WORDS = 128, LARGEST = 2 };
    const struct census *census = search->census;
    const struct scan *scan = summary->samples->scan;
    struct look {
        unsigned __int128 places;
        uint64_t blocks, size;
    } *looks = scratch_get(scan->target->scratch, suspects->count * sizeof *looks);
    for (uint32_t id = 1; looks && suspects->items->fate == FATE_LOST && id <= scan->blocks.count;
         id++) {
        const unsigned site = census_call_site(census, id),
                       index = search->suspect_of[site][FATE_LOST];
        if (!index || looks[index - 1].blocks == MOST_BLOCKS ||
            summary_fate(summary, id) != FATE_LOST)
            continue;
        struct look *look = &looks[index - 1];
        uint32_t words[MOST_WORDS] = {0};
        look->size = census_size(census, id);
        target_read(scan->target, block_index_span(&scan->blocks, id).start, words,
                    look->size < sizeof words ? look->size & -sizeof *words : sizeof words);
        unsigned __int128 places = 0;
        for (unsigned i = 0; i < MOST_WORDS; i++)
            places |= (unsigned __int128)(words[i] && words[i] <= LARGEST) << i;
        look->places = look->blocks++ ? look->places & places : places;
    }
    for (unsigned i = 0; looks && i < suspects->count; i++) {
        const uint32_t site = suspects->items[i].call_site;
        if (looks[i].places && looks[i].blocks == MOST_BLOCKS &&
            !census->sites.items[site - 1].is_watched)
            summary_site(summary, census->strata[site][FATE_LOST].site)->count_size = looks[i].size;
    }
}

static void export(struct summary *summary, const struct suspect *suspect,
                   const struct call_event *event)
{
    if (!event->weight)
        return;
    const struct census *census = summary->census;
    const struct tagged_site *sites = census->sites.items;
    struct scan_lead *lead = &scan_record_leads(summary->result)[summary->result->lead_count++];
    *lead = (struct scan_lead){
        .site = census->strata[suspect->call_site][suspect->fate].site,
        .kind = (uint8_t)event->kind,
        .is_lost = suspect->fate == FATE_LOST,
        .offset = event->offset,
        .seen = event->seen,
        .blocks = event->weight,
        .stack = sites[event->place - 1].stack,
    };
    if (event->owner) {
        lead->owner_size = sites[event->owner - 1].size;
        lead->owner = sites[event->owner - 1].stack;
    }
}

void site_leads_find(struct summary *summary, const struct suspects *suspects)
{
    const struct census *census = summary->census;
    struct scan *scan = summary->samples->scan;
    struct scratch *scratch = scan->target->scratch;
    struct search search = {
        census, scratch_get(scratch, (census->sites.count + 1) * sizeof *search.suspect_of),
        .best = scratch_get(scratch, (suspects->count + 1) * sizeof *search.best)};
    if (scratch->has_failed || !suspects->count)
        return;
    for (unsigned i = 0; i < suspects->count; i++)
        search.suspect_of[suspects->items[i].call_site][suspects->items[i].fate] = (uint8_t)(i + 1);
    scan->window.is_scattered = false;
    recorded_read_pool(&scan->window, &summary->samples->guide->frees, sizeof(struct call_event),
                       add_note, &search);
    add_stamps(summary, &search);
    look_for_counts(summary, &search, suspects);
    for (unsigned i = 0; i < suspects->count; i++) {
        const struct suspect *suspect = &suspects->items[i];
        const struct stratum *stratum = &census->strata[suspect->call_site][suspect->fate];
        struct scan_basis *basis =
            &summary_site(summary, stratum->site)->basis[suspect->fate == FATE_LOST];
        basis->freed += census->sites.items[suspect->call_site - 1].freed;
        basis->left += stratum->all.objects;
        basis->tops += stratum->all.objects - stratum->indirect.objects;
        for (unsigned j = 0; j < KEPT; j++) {
            export(summary, suspect, &search.best[i].stamps[j]);
            export(summary, suspect, &search.best[i].frees[j]);
        }
    }
}

static void read_lost_blocks(const struct summary *summary, const struct suspect *suspect,
                             struct contents *contents)
{
    const struct census *census = summary->census;
    const struct scan *scan = summary->samples->scan;
    struct contents_sample sample = {.all =
                                         census->strata[suspect->call_site][FATE_LOST].all.objects};
    for (uint32_t id = 1; id <= scan->blocks.count && sample.count < CONTENTS_MOST_BLOCKS; id++) {
        if (census_call_site(census, id) != suspect->call_site ||
            summary_fate(summary, id) != FATE_LOST)
            continue;
        struct span *block = contents_offer(&sample);
        if (block) {
            block->start = block_index_span(&scan->blocks, id).start;
            block->end = block->start + census_size(census, id);
        }
    }
    contents_read(contents, scan->target, &sample);
}

void site_leads_add_contents(struct summary *summary, const struct suspects *suspects)
{
    struct scan_result *result = summary->result;
    struct contents *contents =
        scratch_get(summary->samples->scan->target->scratch, sizeof *contents);
    for (unsigned i = 0;
         contents && i < suspects->count && i < SCAN_MOST_CONTENTS / CONTENTS_MOST_FOUND &&
         suspects->items[i].fate == FATE_LOST;
         i++) {
        read_lost_blocks(summary, &suspects->items[i], contents);
        struct scan_content found[CONTENTS_MOST_FOUND];
        const unsigned count = contents_find(contents, found);
        for (unsigned j = 0; j < count; j++) {
            found[j].site = summary->census->strata[suspects->items[i].call_site][FATE_LOST].site;
            scan_record_contents(result)[result->content_count++] = found[j];
        }
    }
}
