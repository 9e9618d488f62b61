#include "scan/profiled/profiled_scan.h"

#include "heaps/recorded.h"
#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/profiled/site_holders.h"
#include "scan/profiled/site_leads.h"
#include "scan/sweep.h"
#include "target/headroom.h"

#include <stddef.h>

enum { MOST_OWN_MAPPINGS = 1 << 16, BYTES_PER_BLOCK = 28, SMALL_SCAN = 16 << 20 };

void profiled_scan_list_shim(struct target *target, const struct guide *guide, span_set *memory)
{
    uint32_t count = 0;
    span_set_add(target->scratch, memory, guide->shim);
    target_read(target, guide->own_count, &count, sizeof count);
    if (count > MOST_OWN_MAPPINGS || !SCRATCH_RESERVE(target->scratch, memory, count))
        return;
    struct span *listed = memory->items + memory->count;
    if (target_read(target, guide->own_mappings, listed, count * sizeof *listed))
        for (uint32_t i = 0; i < count; i++)
            if (listed[i].start && !span_is_empty(listed[i]))
                memory->items[memory->count++] = listed[i];
}

static void list_shims_memory(void *context, span_set *memory)
{
    struct profiled_scan *job = context;
    profiled_scan_list_shim(&job->procfs.target, &job->guide, memory);
}

static uint32_t site_of(void *context, uint32_t id, bool *is_only)
{
    const struct guide_sample *sample = samples_of(context, id);
    *is_only = sample && sample->objects == 1;
    return sample ? sample->site : 0;
}

/* An exec or HeapProfilerStop makes all that was read worthless, and a lack of memory the table. */
static enum scan_failure read_guide(struct profiled_scan *job)
{
    if (!target_read(&job->procfs.target, job->guide_address, &job->guide,
                     offsetof(struct guide, moves)) ||
        job->guide.run != job->run || (!job->guide.block_table && !job->open_heap))
        return SCAN_INTERRUPTED;
    return job->guide.lacks_blocks ? SCAN_UNKNOWN_BLOCKS : SCAN_NO_FAILURE;
}

static void summarise(struct profiled_scan *job, struct census *census,
                      struct withdrawal *withdrawal)
{
    const struct scan_result *previous = job->previous;
    struct summary summary = {&job->samples, census, withdrawal, .previous = previous};
    summary_make(&summary, &(struct scan_result){
                               .number = previous ? previous->number + 1 : 1,
                               .time = job->time,
                               .cause = (uint8_t)job->cause,
                               .follows_signal = job->follows_signal,
                           });
    if (!scan_is_sound(&job->scan))
        return;
    struct suspects *suspects = scratch_get(job->scratch, sizeof *suspects);
    if (!suspects)
        return;
    site_leads_choose_suspects(census, suspects);
    site_leads_find(&summary, suspects);
    if (job->shows_contents || job->guide.shows_contents)
        site_leads_add_contents(&summary, suspects);
    site_holders_find_owners(&summary);
    site_holders_describe(&summary);
    if (job->cause != SCAN_AT_EXIT)
        withdrawal_watch(withdrawal, summary.result);
    job->result = summary.result;
}

static void scan_heap(struct profiled_scan *job)
{
    const struct guide *guide = &job->guide;
    struct scan *scan = &job->scan;
    struct recorded_heap heap;
    struct samples *samples = &job->samples;
    *samples = (struct samples){scan, .guide = guide};
    struct census census = {.samples = samples};
    struct withdrawal withdrawal = {samples, .census = &census};
    if (guide->block_table)
        recorded_heap_start(&heap, &job->procfs.target, guide, job->guide_address);
    scan->target = &job->procfs.target;
    scan->heap = guide->block_table ? &heap.heap : job->open_heap(job->heap_context, job);
    scan->python = guide->python;
    scan_read(scan, &(struct root_hints){guide->threads, guide->is_forked, guide->environment,
                                         list_shims_memory, job});
    if (scan_is_sound(scan))
        samples_link(samples);
    if (scan_is_sound(scan))
        census_read(&census);
    if (!scan_is_sound(scan))
        return;
    mark_from_roots(scan);
    samples_hold_ignored(samples);
    /* An attached process's profile leaves out the blocks that it had before. */
    scan->is_of_interest = guide->block_table ? NULL : samples->is_sampled;
    sweep_confirm(scan);
    if (scan->marked_count < scan->blocks.count || (job->previous && job->previous->watched_count))
        samples_check_again(samples);
    if (scan_is_sound(scan))
        withdrawal_apply(&withdrawal, job->previous);
    if (scan_is_sound(scan))
        losses_judge(scan, &(struct loss_sites){site_of, samples->site_limit, samples});
    if (scan_is_sound(scan))
        summarise(job, &census, &withdrawal);
    scan->heap = NULL;
}

enum scan_failure profiled_scan_run(struct profiled_scan *job)
{
    struct target *target = &job->procfs.target;
    procfs_start(&job->procfs, job->files, job->scratch, job->page_size);
    target->yield = job->yield;
    target->owner = job->owner;
    enum scan_failure failure = read_guide(job);
    if (failure)
        return failure;
    /* Running out would have the kernel kill something, and that might be the program. */
    if (job->expected_blocks > SMALL_SCAN / BYTES_PER_BLOCK &&
        job->expected_blocks > headroom_bytes() / BYTES_PER_BLOCK)
        return SCAN_SHORT_OF_MEMORY;
    if (job->has_waiter)
        job->procfs.waiter = job->guide.waiter;
    scan_heap(job);
    return job->scratch->has_failed    ? SCAN_SHORT_OF_MEMORY
           : job->procfs.is_too_sparse ? SCAN_TOO_SPARSE
           : target->is_gone           ? SCAN_INTERRUPTED
                                       : read_guide(job);
}
