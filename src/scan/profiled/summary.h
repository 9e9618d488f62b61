/* Sums up a scan by site. */
#pragma once

#include "scan/profiled/withdrawal.h"

/* Set the first three members, and zero the rest. */
struct summary {
    struct samples *samples;
    struct withdrawal *withdrawal;
    const struct scan_result *previous; /* or NULL */

    struct scan_result *result;
    uint32_t *places; /* by site id: its index in the result, plus 1 */
    SCRATCH_ARRAY(struct guide_range) regions;
};

/* Leaves the result in scratch memory, with room for the watched blocks. `head` has its cause. */
void summary_make(struct summary *summary, const struct scan_result *head);

static inline struct scan_site *summary_site(const struct summary *summary, uint32_t site)
{
    return &summary->result->sites[summary->places[site] - 1];
}
