#include "scan/profiled/summary.h"

#include "heaps/footprint.h"
#include "heaps/recorded.h"
#include "scan/losses.h"

#include <string.h>

enum { LARGEST_HEADER = 16 };

/* Only of private, anonymous memory is it the process's own pages that are resident. */
static void add_region(void *context, const void *item)
{
    struct summary *summary = context;
    const struct guide_range *region = item;
    struct target *target = summary->samples->scan->target;
    const struct target_mapping *mapping = target_mapping_at(target, region->span.start);
    if (!span_is_empty(region->span) && region->tag && region->tag < SCAN_MOST_SITES && mapping &&
        !mapping->inode && !mapping->is_shared)
        SCRATCH_PUSH(target->scratch, &summary->regions, *region);
}

/* A site that hides pointers stays in the result even without blocks, so that later scans know. */
static bool list_sites(struct summary *summary, struct scan_result head)
{
    const struct samples *samples = summary->samples;
    struct scratch *scratch = samples->scan->target->scratch;
    uint32_t limit = samples->site_limit > summary->withdrawal->site_limit
                         ? samples->site_limit
                         : summary->withdrawal->site_limit;
    for (size_t i = 0; i < summary->regions.count; i++)
        limit = summary->regions.items[i].tag < limit ? limit : summary->regions.items[i].tag + 1;
    if (!(summary->places = scratch_get(scratch, limit * sizeof *summary->places)))
        return false;
    for (size_t i = 0; i < summary->regions.count; i++)
        summary->places[summary->regions.items[i].tag] = true;
    for (uint32_t id = 0; (id = samples_next_block(samples, id));)
        summary->places[samples_site_of(samples, id)] = true;
    for (uint32_t site = 1; site < limit; site++)
        if (summary->places[site] || withdrawal_has_site(summary->withdrawal, site))
            summary->places[site] = ++head.site_count;
    const struct census *census = summary->census;
    if (!(summary->call_places =
              scratch_get(scratch, (census->sites.count + 1) * sizeof(uint32_t))))
        return false;
    for (uint32_t id = 1; id <= census->sites.count; id++) {
        for (int fate = 0; fate < FATES && !summary->call_places[id]; fate++) {
            if (census->strata[id][fate].has_row) {
                summary->call_places[id] = ++head.site_count;
                head.stack_count++;
            }
        }
    }

    const struct scan_result largest = {.site_count = head.site_count,
                                        .stack_count = head.stack_count,
                                        .lead_count = SCAN_MOST_LEADS,
                                        .content_count = SCAN_MOST_CONTENTS,
                                        .module_count = SCAN_MOST_MODULES,
                                        .watched_count = SCAN_MOST_WATCHED,
                                        .name_count = SCAN_MOST_NAMES};
    if (!(summary->result = scratch_get(scratch, scan_record_size(&largest))))
        return false;
    *summary->result = head;
    memcpy(summary->result->hidden_sizes, summary->withdrawal->hidden_sizes,
           sizeof head.hidden_sizes);
    for (uint32_t site = 1; site < limit; site++)
        if (summary->places[site])
            *summary_site(summary, site) = (struct scan_site){
                site, .hides_pointers = withdrawal_has_site(summary->withdrawal, site)};
    for (uint32_t id = 1, count = 0; id <= census->sites.count; id++) {
        if (summary->call_places[id]) {
            summary_site(summary, SCAN_MOST_SITES + id)->id = SCAN_MOST_SITES + id;
            scan_record_stacks(summary->result)[count++] = census->sites.items[id - 1].stack;
        }
    }
    return true;
}

/* A mapping is never called lost. */
static void measure_regions(struct summary *summary)
{
    struct target *target = summary->samples->scan->target;
    for (size_t i = 0; i < summary->regions.count; i++) {
        const struct span region = summary->regions.items[i].span;
        struct scan_site *site = summary_site(summary, summary->regions.items[i].tag);
        site->scanned_bytes += span_size(region);
        site->resident_bytes += footprint_resident_bytes(target, region);
    }
}

/* `gap` is what lies between the block and the one below. */
static void measure_pages(const struct scan *scan, struct scan_site *site,
                          const struct guide_sample *sample, uint64_t bytes, struct span block,
                          struct span gap)
{
    struct target *target = scan->target;
    struct span rest = gap, programs;
    if (span_size(gap) > span_size(block) + LARGEST_HEADER &&
        !span_set_next_inside(&scan->outside_heap, &rest, &programs))
        site->pinned_bytes += sample->objects * target->methods->resident_bytes(target, gap);
    const uint64_t size = sample->bytes - sample->excess;
    const struct span requested =
        span_overlap(block, (struct span){block.start, block.start + size});
    if (size)
        site->resident_bytes +=
            (uint64_t)((unsigned __int128)bytes *
                       target->methods->resident_bytes(target, requested) / size);
}

static void add_to_site(struct scan_site *site, enum fate fate, struct amount amount)
{
    site->scanned_bytes += amount.bytes;
    if (fate == FATE_WITHDRAWN) {
        site->withdrawn_bytes += amount.bytes;
    } else if (fate == FATE_LOST) {
        site->lost_objects += amount.objects;
        site->lost_bytes += amount.bytes;
    } else if (fate == FATE_PROBABLY_LOST) {
        site->probably_objects += amount.objects;
        site->probably_bytes += amount.bytes;
    }
}

/* Returns the bytes that the sample stands for. */
static uint64_t count_sample(const struct summary *summary, uint32_t id, uint64_t usable)
{
    const struct guide_sample *sample = samples_of(summary->samples, id);
    const enum fate fate = summary_fate(summary, id);
    const struct stratum *stratum = census_stratum(summary->census, id, fate);
    const struct amount amount = census_weigh(summary->census, id, fate);
    struct scan_result *result = summary->result;
    struct scan_site *site = summary_site(summary, sample->site);
    add_to_site(site, fate, amount);
    site->is_counted |= stratum != NULL;
    if (fate != FATE_LOST)
        return amount.bytes;
    /* Where the size is a hidden one, the blocks that it stands for are not among the lost. */
    const bool stands_alone = bits_has(result->hidden_sizes, losses_size_class(usable));
    if (!stratum)
        result->sampled_lost_bytes += usable * (stands_alone ? 1 : sample->objects);
    site->sampled_lost_bytes += sample->bytes;
    if (!stratum || stratum->is_in_pieces) {
        site->lost_objects_variance += (uint64_t)sample->objects * (sample->objects - 1);
        site->lost_bytes_variance += (unsigned __int128)sample->bytes * sample->excess;
    }
    if (stratum && stratum->all.bytes)
        site->indirect_bytes += (uint64_t)((unsigned __int128)amount.bytes *
                                           stratum->indirect.bytes / stratum->all.bytes);
    else if (summary->samples->scan->parents[id])
        site->indirect_bytes += amount.bytes;
    if (result->cause == SCAN_AT_EXIT && summary->previous &&
        sample->birth < summary->previous->time)
        site->late_bytes += amount.bytes;
    return amount.bytes;
}

static void count_block(const struct summary *summary, uint32_t id, uint64_t usable)
{
    struct scan_result *result = summary->result;
    const enum fate fate = summary_fate(summary, id);
    result->blocks++;
    result->bytes += usable;
    if (fate == FATE_WITHDRAWN) {
        result->withdrawn_bytes += usable;
    } else if (fate == FATE_LOST) {
        const struct stratum *stratum = census_stratum(summary->census, id, fate);
        result->lost_blocks++;
        result->lost_bytes += usable;
        if (stratum && (stratum->has_row || stratum->excess || samples_of(summary->samples, id)))
            result->sampled_lost_bytes += usable;
    } else if (fate == FATE_PROBABLY_LOST) {
        result->probably_blocks++;
        result->probably_bytes += usable;
    }
}

/* Their blocks have no ages. Those that the scan before had seen are taken to be the old ones. */
static void count_call_sites(const struct summary *summary)
{
    for (uint32_t id = 1; id <= summary->census->sites.count; id++) {
        for (int fate = 0; fate < FATES; fate++) {
            const struct stratum *stratum = &summary->census->strata[id][fate];
            if (!stratum->has_row)
                continue;
            struct scan_site *site = summary_site(summary, stratum->site);
            add_to_site(site, fate, stratum->unsampled);
            site->is_counted = true;
            if (fate != FATE_LOST || !stratum->all.bytes)
                continue;
            site->indirect_bytes = (uint64_t)((unsigned __int128)site->lost_bytes *
                                              stratum->indirect.bytes / stratum->all.bytes);
            const struct scan_site *before = scan_record_find_site(summary->previous, site->id);
            if (before && summary->result->cause == SCAN_AT_EXIT)
                site->late_bytes = before->scanned_bytes < site->lost_bytes ? before->scanned_bytes
                                                                            : site->lost_bytes;
        }
    }
}

void summary_make(struct summary *summary, const struct scan_result *head)
{
    struct scan *scan = summary->samples->scan;
    const bool knows_resident = scan->target->methods->resident_bytes;
    if (knows_resident)
        recorded_read_pool(&scan->window, &summary->samples->guide->regions,
                           sizeof(struct guide_range), add_region, summary);
    for (uint32_t id = 1; id <= scan->blocks.count; id++) {
        census_count(summary->census, id, summary_fate(summary, id));
        scan_yield(scan, id);
    }
    census_choose_rows(summary->census);
    if (!list_sites(summary, *head))
        return;
    struct scan_result *result = summary->result;
    result->knows_resident = knows_resident;
    result->passes = (uint8_t)scan->passes;
    measure_regions(summary);
    uintptr_t below = 0;
    for (struct block_cursor cursor = {0}; block_index_next(&scan->blocks, &cursor);
         below = cursor.span.end) {
        const struct guide_sample *sample = samples_of(summary->samples, cursor.id);
        count_block(summary, cursor.id, span_size(cursor.span));
        const uint64_t bytes =
            sample ? count_sample(summary, cursor.id, span_size(cursor.span)) : 0;
        if (sample && knows_resident)
            measure_pages(scan, summary_site(summary, sample->site), sample, bytes, cursor.span,
                          (struct span){below, cursor.span.start});
        scan_yield(scan, cursor.id);
    }
    count_call_sites(summary);
    /* What is lost stays lost, so the rest of the old blocks were reachable at the last scan. */
    for (struct scan_site *site = result->sites; site < result->sites + result->site_count;
         site++) {
        const struct scan_site *before = scan_record_find_site(summary->previous, site->id);
        uint64_t known = before ? before->lost_bytes + before->probably_bytes : 0;
        site->late_bytes -= known < site->late_bytes ? known : site->late_bytes;
    }
}
