/* "Lost" corrects itself. A program can keep a pointer where no scan sees it: encoded, in a pipe,
 * in the kernel. But then it will free or write the block, and that refutes the loss. From then on
 * no block of that site is called lost, nor an unsampled one of that size, unless a sample of its
 * own call site is still lost. */
#pragma once

#include "scan/profiled/census.h"

/* Set the first two members, and zero the rest. */
struct withdrawal {
    struct samples *samples;
    const struct census *census;

    uint64_t *hiding_sites; /* a bit for each below `site_limit` */
    uint32_t site_limit;
    uint64_t hidden_sizes[SCAN_SIZE_CLASSES / 64];
    uint64_t *was_marked; /* before the withdrawal; NULL if there was none */
};

/* Checks the blocks that `previous` called lost, and marks those of the sites that hide pointers.
 * Call it after samples_check_again. `previous` may be NULL. */
void withdrawal_apply(struct withdrawal *withdrawal, const struct scan_result *previous);

static inline bool withdrawal_has_block(const struct withdrawal *withdrawal, uint32_t id)
{
    return withdrawal->was_marked && !bits_has(withdrawal->was_marked, id) &&
           scan_is_marked(withdrawal->samples->scan, id);
}

static inline bool withdrawal_has_site(const struct withdrawal *withdrawal, uint32_t site)
{
    return site < withdrawal->site_limit && bits_has(withdrawal->hiding_sites, site);
}

/* Adds a spread of the lost blocks to the end of `result`, which has room for the most. */
void withdrawal_watch(struct withdrawal *withdrawal, struct scan_result *result);
