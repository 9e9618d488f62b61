#include "scan/profiled/summary.h"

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

    const struct scan_result largest = {.site_count = head.site_count,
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
    return true;
}

/* A mapping is never judged. It may be a vast reservation, of which only usable parts are asked
 * for. */
static void measure_regions(struct summary *summary)
{
    struct target *target = summary->samples->scan->target;
    for (size_t i = 0; i < summary->regions.count; i++) {
        const struct span region = summary->regions.items[i].span;
        struct scan_site *site = summary_site(summary, summary->regions.items[i].tag);
        site->scanned_bytes += span_size(region);
        for (size_t index = SPANS_FIRST_ABOVE(&target->mappings, region.start);
             index < target->mappings.count &&
             target->mappings.items[index].span.start < region.end;
             index++)
            if (target->mappings.items[index].may_hold_pointers)
                site->resident_bytes += target->methods->resident_bytes(
                    target, span_overlap(region, target->mappings.items[index].span));
    }
}

/* `gap` is what lies between the block and the one below. */
static void measure_pages(const struct scan *scan, struct scan_site *site,
                          const struct guide_sample *sample, struct span block, struct span gap)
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
            (uint64_t)((unsigned __int128)sample->bytes *
                       target->methods->resident_bytes(target, requested) / size);
}

static void count_lost_sample(const struct summary *summary, uint32_t id, uint64_t usable)
{
    const struct guide_sample *sample = samples_of(summary->samples, id);
    struct scan_result *result = summary->result;
    struct scan_site *site = summary_site(summary, sample->site);
    /* Where the size is a hidden one, the blocks that it stands for are not among the lost. */
    bool stands_alone = bits_has(result->hidden_sizes, losses_size_class(usable));
    result->sampled_lost_bytes += usable * (stands_alone ? 1 : sample->objects);
    site->lost_objects += sample->objects;
    site->lost_bytes += sample->bytes;
    site->lost_objects_variance += (uint64_t)sample->objects * (sample->objects - 1);
    site->lost_bytes_variance += (unsigned __int128)sample->bytes * sample->excess;
    site->indirect_bytes += summary->samples->scan->parents[id] ? sample->bytes : 0;
    if (result->cause == SCAN_AT_EXIT && summary->previous &&
        sample->birth < summary->previous->time)
        site->late_bytes += sample->bytes;
}

static void count_block(const struct summary *summary, uint32_t id, uint64_t usable)
{
    const struct scan *scan = summary->samples->scan;
    const struct guide_sample *sample = samples_of(summary->samples, id);
    struct scan_result *result = summary->result;
    struct scan_site *site = sample ? summary_site(summary, sample->site) : NULL;
    result->blocks++;
    result->bytes += usable;
    if (site)
        site->scanned_bytes += sample->bytes;
    if (withdrawal_has_block(summary->withdrawal, id)) {
        result->withdrawn_bytes += usable;
        if (site)
            site->withdrawn_bytes += sample->bytes;
    } else if (scan_is_marked(scan, id) ||
               (sample && sample->birth < summary->samples->guide->judged_from)) {
        return;
    } else if (losses_is_lost(scan, id)) {
        result->lost_blocks++;
        result->lost_bytes += usable;
        if (site)
            count_lost_sample(summary, id, usable);
    } else {
        result->probably_blocks++;
        result->probably_bytes += usable;
        if (site) {
            site->probably_objects += sample->objects;
            site->probably_bytes += sample->bytes;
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
        if (sample && knows_resident)
            measure_pages(scan, summary_site(summary, sample->site), sample, cursor.span,
                          (struct span){below, cursor.span.start});
        scan_breathe(scan, cursor.id);
    }
    /* What is lost stays lost, so the rest of the old blocks were reachable at the last scan. */
    for (struct scan_site *site = result->sites; site < result->sites + result->site_count;
         site++) {
        const struct scan_site *before = scan_record_find_site(summary->previous, site->id);
        uint64_t known = before ? before->lost_bytes + before->probably_bytes : 0;
        site->late_bytes -= known < site->late_bytes ? known : site->late_bytes;
    }
}
