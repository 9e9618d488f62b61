#include "shim/heap/debug/consistency.h"

#include "shim/base/debug/invariant.h"
#include "shim/heap/blocks.h"
#include "shim/heap/counters.h"
#include "shim/heap/sites.h"
#include "shim/loader/modules.h"
#include "shim/stack/stacks.h"

static void check_stacks(void)
{
    for (uint32_t id = 1; id <= stacks_node_count(); id++) {
        const struct record_node *node = stacks_node(id);
        INVARIANT(node->parent < id && node->module <= modules_count());
        INVARIANT(unwind_may_be_code(node->address) || modules_have_python);
    }
}

static void check_sites(void)
{
    struct record_counts sums = {0};
    for (uint32_t id = 1; id <= sites_count(); id++) {
        const struct record_site *site = sites_at(id);
        uint64_t born = 0;
        for (int i = 0; i < RECORD_BIRTH_BUCKETS; i++)
            born += site->births[i];
        INVARIANT(site->node <= stacks_node_count());
        INVARIANT(site->counts.live_bytes <= site->counts.allocated_bytes);
        INVARIANT(site->counts.live_objects <= site->counts.allocated_objects);
        INVARIANT(born == site->counts.live_bytes);
        if (site->kind == RECORD_ASIDE)
            continue;
        sums.live_bytes += site->counts.live_bytes;
        sums.allocated_bytes += site->counts.allocated_bytes;
    }
    INVARIANT(sums.live_bytes == counters_totals.counts.live_bytes);
    INVARIANT(sums.allocated_bytes == counters_totals.counts.allocated_bytes);
    INVARIANT(sums.live_bytes <= counters_totals.peak_bytes);
}

/* Mappings, and blocks that are in realloc, are counted but are not among the samples. */
static void check_samples(void)
{
    uint64_t bytes = 0;
    for (uint32_t id = 1; id <= blocks_last_id(); id++) {
        const struct sample *sample = blocks_sample_at(id);
        if (!sample->address)
            continue;
        INVARIANT(blocks_holds(sample->address));
        if (sample->kind != BLOCKS_WATCH) {
            INVARIANT(sample->site && sample->site <= sites_count());
            bytes += sample->weight.bytes;
        }
    }
    INVARIANT(bytes <= counters_totals.counts.live_bytes);
}

void consistency_check(void)
{
    check_stacks();
    check_sites();
    check_samples();
}
