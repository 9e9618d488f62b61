#include "scan/profiled/withdrawal.h"

#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/sweep.h"

#include <string.h>

/* Each watched block costs a system call. Beside so many, each site's first few are watched. */
enum { SPREAD_BLOCKS = 1024, LARGEST_CHECKED = 64 << 10, MOST_YOUNGEST = 4 };

/* The shim keeps a copy of the result, and for a moment a scan may not know that memory as the
 * shim's. Plain addresses in it would then hold the lost blocks. */
#define ADDRESS_MASK 0x2a5a5a5a5a5a5a5aUL

static uint32_t checksum_of(struct scan *scan, uint64_t address, uint64_t size)
{
    scan->window.is_scattered = true;
    window_forget(&scan->window);
    return sweep_checksum(
        &scan->window,
        (struct span){address, address + (size < LARGEST_CHECKED ? size : LARGEST_CHECKED)});
}

static bool is_refuted(const struct withdrawal *withdrawal, const struct scan_watched *block)
{
    return (block->sample && !samples_is_live(withdrawal->samples, block->sample, block->birth)) ||
           checksum_of(withdrawal->samples->scan, block->hidden_address ^ ADDRESS_MASK,
                       block->size) != block->checksum;
}

/* Among a site's lost trees may be some that threads had in their registers, and their use proves
 * nothing. The thread that allocated last has the youngest, which are not watched. Each other
 * thread may have an older one. Of unsampled blocks, no age is known. */
static void check_watched(struct withdrawal *withdrawal, const struct scan_result *previous)
{
    struct scratch *scratch = withdrawal->samples->scan->target->scratch;
    uint32_t *by_site = scratch_get(scratch, (withdrawal->site_limit + 1) * sizeof *by_site);
    uint32_t *by_size = scratch_get(scratch, SCAN_SIZE_CLASSES * sizeof *by_size);
    for (uint32_t i = 0; by_site && by_size && i < previous->watched_count; i++) {
        const struct scan_watched *block = &scan_record_watched(previous)[i];
        const unsigned size_class = losses_size_class(block->size);
        if ((block->site && block->site >= withdrawal->site_limit) ||
            !is_refuted(withdrawal, block))
            continue;
        if (block->site ? ++by_site[block->site] < previous->unseen_threads
                        : ++by_size[size_class] <= previous->unseen_registers)
            continue;
        bits_add(withdrawal->hidden_sizes, size_class);
        if (block->site)
            bits_add(withdrawal->hiding_sites, block->site);
    }
}

/* Returns whether any site or size hides pointers. */
static bool learn(struct withdrawal *withdrawal, const struct scan_result *previous)
{
    const uint32_t sampled_count = previous->site_count - previous->stack_count;
    withdrawal->site_limit = sampled_count ? previous->sites[sampled_count - 1].id + 1 : 0;
    withdrawal->hiding_sites =
        bits_new(withdrawal->samples->scan->target->scratch, withdrawal->site_limit);
    if (!withdrawal->hiding_sites)
        return false;
    memcpy(withdrawal->hidden_sizes, previous->hidden_sizes, sizeof withdrawal->hidden_sizes);
    for (uint32_t i = 0; i < sampled_count; i++)
        if (previous->sites[i].hides_pointers)
            bits_add(withdrawal->hiding_sites, previous->sites[i].id);
    check_watched(withdrawal, previous);
    uint64_t any = 0;
    for (size_t i = 0; i < SCAN_SIZE_CLASSES / 64; i++)
        any |= withdrawal->hidden_sizes[i];
    return any;
}

static unsigned class_of(const struct scan *scan, uint32_t id)
{
    return losses_size_class(block_index_size(&scan->blocks, id));
}

void withdrawal_apply(struct withdrawal *withdrawal, const struct scan_result *previous)
{
    const struct samples *samples = withdrawal->samples;
    struct scan *scan = samples->scan;
    if (!previous || !learn(withdrawal, previous) ||
        !(withdrawal->was_marked = bits_new(scan->target->scratch, scan->blocks.count)))
        return;
    memcpy(withdrawal->was_marked, scan->is_marked,
           (scan->blocks.count / 64 + 1) * sizeof(uint64_t));
    uint64_t *still_loses = bits_new(scan->target->scratch, withdrawal->census->sites.count);
    for (uint32_t id = 0; still_loses && (id = samples_next_block(samples, id));) {
        if (scan_is_marked(scan, id))
            continue;
        const unsigned call_site = census_call_site(withdrawal->census, id);
        if (withdrawal_has_site(withdrawal, samples_site_of(samples, id))) {
            bits_add(withdrawal->hidden_sizes, class_of(scan, id));
            mark_hold(scan, id, 0);
        } else if (call_site) {
            bits_add(still_loses, call_site);
        }
    }
    for (uint32_t id = 1; still_loses && id <= scan->blocks.count; id++)
        if (!scan_is_marked(scan, id) && !samples_of(samples, id) &&
            !bits_has(still_loses, census_call_site(withdrawal->census, id)) &&
            bits_has(withdrawal->hidden_sizes, class_of(scan, id)))
            mark_hold(scan, id, 0);
    mark_drain(scan, NULL, NULL);
}

struct site_watch {
    uint64_t youngest[MOST_YOUNGEST]; /* births plus 1, the latest first */
    uint32_t count;
};

static bool is_lost_top(const struct scan *scan, uint32_t id)
{
    return losses_is_lost(scan, id) && !scan->parents[id];
}

static void note_birth(struct site_watch *site, uint64_t birth)
{
    birth++;
    for (int i = 0; i < MOST_YOUNGEST; i++) {
        const uint64_t other = site->youngest[i];
        site->youngest[i] = birth > other ? birth : other;
        birth = birth > other ? other : birth;
    }
}

void withdrawal_watch(struct withdrawal *withdrawal, struct scan_result *result)
{
    const struct samples *samples = withdrawal->samples;
    struct scan *scan = samples->scan;
    struct site_watch *sites =
        result->lost_blocks
            ? scratch_get(scan->target->scratch, samples->site_limit * sizeof *sites)
            : NULL;
    if (!sites)
        return;
    for (size_t i = 0; i < scan->target->threads.count; i++)
        result->unseen_threads += scan->target->threads.items[i].state != TARGET_CAPTURED;
    result->unseen_registers = scan->roots.unseen_registers;
    const uint32_t excused =
        result->unseen_registers < MOST_YOUNGEST ? result->unseen_registers : MOST_YOUNGEST;
    for (uint32_t id = 0; (id = samples_next_block(samples, id));)
        if (is_lost_top(scan, id))
            note_birth(&sites[samples_site_of(samples, id)], samples_of(samples, id)->birth);

    const uint64_t stride = result->lost_blocks / SPREAD_BLOCKS + 1;
    for (uint32_t id = 1, seen = 0;
         id <= scan->blocks.count && result->watched_count < SCAN_MOST_WATCHED; id++) {
        if (!is_lost_top(scan, id))
            continue;
        const struct guide_sample *sample = samples_of(samples, id);
        struct site_watch *site = &sites[sample ? sample->site : 0];
        if ((sample && excused && sample->birth + 1 >= site->youngest[excused - 1]) ||
            (seen++ % stride && site->count > 2 * result->unseen_threads))
            continue;
        site->count++;
        const struct span block = block_index_span(&scan->blocks, id);
        scan_record_watched(result)[result->watched_count++] = (struct scan_watched){
            block.start ^ ADDRESS_MASK, span_size(block),
            sample ? sample->birth : 0, samples_id_of(samples, id),
            (uint32_t)(site - sites),   checksum_of(scan, block.start, span_size(block))};
    }
}
