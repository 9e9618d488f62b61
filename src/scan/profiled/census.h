/* Counts every block by the call site in its tag, and shares those exact counts out among the
 * shim's sites, which have whole stacks but only samples. A call site's blocks of one fate are a
 * stratum. Its samples stand for exactly that stratum, and one without any gets a row of its own.
 */
#pragma once

#include "common/scan/call_sites.h"
#include "scan/profiled/samples.h"

enum fate { FATE_HELD, FATE_LOST, FATE_PROBABLY_LOST, FATE_WITHDRAWN, FATES };

struct amount {
    uint64_t objects, bytes;
};

struct stratum {
    struct amount all, unsampled;
    struct amount indirect;     /* lost, and pointed to by other lost blocks */
    uint64_t excess, heaviest;  /* of its samples: the sum, and the largest */
    uint64_t shared_excess;     /* of those that census_weigh has been asked about */
    uint32_t site;              /* that stands for it in the result, or 0 */
    bool has_row, is_in_pieces; /* of its own; among several sites */
};

/* Set `samples`, and zero the rest. */
struct census {
    const struct samples *samples;

    struct block_tag *tags;                  /* by block */
    SCRATCH_ARRAY(struct tagged_site) sites; /* by id less 1 */
    SCRATCH_ARRAY(struct call_event) stamps; /* likewise */
    struct stratum (*strata)[FATES];         /* by call site */
};

/* Call it right after samples_link. */
void census_read(struct census *census);

/* The block's call site, or 0. */
static inline unsigned census_call_site(const struct census *census, uint32_t block)
{
    const unsigned tag = census->tags[block].id;
    return tag < CALL_SITE_LIMIT ? tag : census->stamps.items[tag - CALL_SITE_LIMIT - 1].site;
}

/* Or NULL. */
static inline struct stratum *census_stratum(const struct census *census, uint32_t block,
                                             enum fate fate)
{
    const unsigned site = census_call_site(census, block);
    return site ? &census->strata[site][fate] : NULL;
}

/* The size that a block with a call site was asked to have. */
uint64_t census_size(const struct census *census, uint32_t block);

/* Call it for each block, and then census_choose_rows. */
void census_count(struct census *census, uint32_t block, enum fate fate);
void census_choose_rows(struct census *census);

/* What the block's sample stands for. Call it once for each. */
struct amount census_weigh(struct census *census, uint32_t block, enum fate fate);
