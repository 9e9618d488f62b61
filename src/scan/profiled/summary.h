/* Sums up a scan by site. */
#pragma once

#include "scan/losses.h"
#include "scan/profiled/withdrawal.h"

/* Set the first four members, and zero the rest. */
struct summary {
    struct samples *samples;
    struct census *census;
    struct withdrawal *withdrawal;
    const struct scan_result *previous; /* or NULL */

    struct scan_result *result;
    uint32_t *places;      /* by site id: its index in the result, plus 1 */
    uint32_t *call_places; /* the same by call site */
    SCRATCH_ARRAY(struct guide_range) regions;
};

/* Leaves the result in scratch memory, with room for the watched blocks. `head` has its cause. */
void summary_make(struct summary *summary, const struct scan_result *head);

static inline struct scan_site *summary_site(const struct summary *summary, uint32_t site)
{
    return &summary->result
                ->sites[(site < SCAN_MOST_SITES ? summary->places[site]
                                                : summary->call_places[site - SCAN_MOST_SITES]) -
                        1];
}

static inline enum fate summary_fate(const struct summary *summary, uint32_t block)
{
    const struct scan *scan = summary->samples->scan;
    if (scan_is_marked(scan, block))
        return withdrawal_has_block(summary->withdrawal, block) ? FATE_WITHDRAWN : FATE_HELD;
    const struct guide_sample *sample = samples_of(summary->samples, block);
    if (sample && sample->birth < summary->samples->guide->judged_from)
        return FATE_HELD;
    return losses_is_lost(scan, block) ? FATE_LOST : FATE_PROBABLY_LOST;
}
