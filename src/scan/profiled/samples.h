/* The shim's samples, and which blocks of a scan they are. Only they have ages and whole stacks. */
#pragma once

#include "scan/scan.h"

typedef SCRATCH_ARRAY(struct guide_sample) sample_table;

/* Set the first two members, and zero the rest. */
struct samples {
    struct scan *scan;
    const struct guide *guide;
    uint64_t born_until; /* If not 0, younger samples are left out. */

    sample_table first,
        latest;           /* the shim's table, by its ids less 1: as the scan began, and later */
    uint64_t *is_sampled; /* by block */
    uint32_t *ranks;      /* how many sampled blocks come before each word of that */
    uint32_t *sample_ids; /* in order of their blocks */
    uint32_t site_limit;  /* above every site's id */
};

/* Call it right after scan_read. */
void samples_link(struct samples *samples);

/* Marks the blocks that the program has said are no leaks. */
void samples_hold_ignored(struct samples *samples);

/* Reads `latest`, and marks the blocks whose samples have gone, since they were freed meanwhile. */
void samples_check_again(struct samples *samples);

/* How many sampled blocks come before this one. */
static inline uint32_t samples_rank_of(const struct samples *samples, uint32_t block)
{
    uint64_t before = samples->is_sampled[block / 64] & ((1UL << block % 64) - 1);
    return samples->ranks[block / 64] + (uint32_t)__builtin_popcountl(before);
}

/* The sample's id in the shim, or 0 if the block has none. */
static inline uint32_t samples_id_of(const struct samples *samples, uint32_t block)
{
    return bits_has(samples->is_sampled, block)
               ? samples->sample_ids[samples_rank_of(samples, block)]
               : 0;
}

/* Or NULL. */
static inline const struct guide_sample *samples_of(const struct samples *samples, uint32_t block)
{
    uint32_t id = samples_id_of(samples, block);
    return id ? &samples->first.items[id - 1] : NULL;
}

/* Or 0. */
static inline uint32_t samples_site_of(const struct samples *samples, uint32_t block)
{
    const struct guide_sample *sample = samples_of(samples, block);
    return sample ? sample->site : 0;
}

/* The next sampled block above `block`, or 0. */
uint32_t samples_next_block(const struct samples *samples, uint32_t block);

/* Whether the sample with this id, born then, was still live at samples_check_again. */
static inline bool samples_is_live(const struct samples *samples, uint32_t id, uint64_t birth)
{
    return id && id <= samples->latest.count && samples->latest.items[id - 1].address &&
           samples->latest.items[id - 1].birth == birth;
}
