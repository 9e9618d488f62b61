/* The mean bytes between samples. Under `auto` it is the shortest that keeps sampling within its
 * share of the process's time, and the live samples within their share of memory. It depends only
 * on the past, which keeps estimates unbiased. Changes need the table lock; the inline readers do
 * not. */
#pragma once

#include "shim/heap/blocks.h"
#include "shim/heap/working_share.h"

enum { SAMPLE_INTERVAL_LEAST_CHECKPOINT = 16 << 10 };

struct sample_interval {
    uint64_t interval;
    uint64_t fine_interval; /* of the countdown; never longer than `interval` */
    uint64_t checkpoint; /* bytes after which a thread stops by, to learn of a shorter interval */
    uint32_t rare_sizes; /* a bit for each power of two that is sampled at the fine interval */
    uint64_t review_due; /* on the monotonic clock */
    bool is_automatic;
    bool is_searching; /* for a leak, with scans or by attaching, and not just left on */
    bool favours_time; /* as the run does */
    bool has_python;   /* as of the last sample; it needs the table lock */
} __attribute__((aligned(64)));

extern struct sample_interval sample_interval __attribute__((visibility("hidden")));

static inline uint64_t sample_interval_current(void)
{
    return __atomic_load_n(&sample_interval.interval, __ATOMIC_RELAXED);
}

static inline uint64_t sample_interval_fine(void)
{
    return __atomic_load_n(&sample_interval.fine_interval, __ATOMIC_RELAXED);
}

static inline uint64_t sample_interval_checkpoint(void)
{
    return __atomic_load_n(&sample_interval.checkpoint, __ATOMIC_RELAXED);
}

/* The interval for blocks of this size. */
uint64_t sample_interval_for(size_t size);

static inline bool sample_interval_is_automatic(void)
{
    return __atomic_load_n(&sample_interval.is_automatic, __ATOMIC_RELAXED);
}

static inline bool sample_interval_is_review_due(uint64_t now)
{
    return now >= __atomic_load_n(&sample_interval.review_due, __ATOMIC_RELAXED);
}

/* An `interval` of 0 is `auto`. */
void sample_interval_start(uint64_t interval, uint64_t now);

/* Keeps the interval from being longer, whether it is fixed or `auto`. UINT64_MAX lifts that. */
void sample_interval_set_ceiling(uint64_t longest);

/* Tells `auto` of a sample that took `cost` nanoseconds, and added `new_frames` to the tree of
 * stacks. Returns true if it is time to review. */
bool sample_interval_note_sample(const struct sample_weight *weight, uint32_t new_frames,
                                 uint64_t cost, uint64_t now);

/* Chooses the interval anew. `share` is working_share's, and `sample_bytes` is the memory that live
 * samples take up. */
void sample_interval_review(uint64_t now, uint32_t share, uint64_t live_bytes,
                            uint64_t sample_bytes);

/* Bytes that sites and stacks may take up. */
uint64_t sample_interval_site_budget(uint64_t live_bytes);
