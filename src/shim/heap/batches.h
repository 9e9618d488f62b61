/* Lets threads record without the table lock. While a shard of the table of samples is open, a
 * thread changes it under the shard's own lock, and leaves the counting in the shard's batch. The
 * holder of the table lock counts all batches together, in order of time, so the peak is right too.
 * A block's allocation and free are in one batch, so no count is ever negative. */
#pragma once

#include "shim/base/tuning.h"
#include "shim/heap/blocks.h"

enum batch_outcome {
    BATCH_REFUSED, /* do it under the table lock */
    BATCH_ADDED,
    BATCH_DUE, /* added, and the batches should be counted soon */
};

/* These four need no lock. Times are on the monotonic clock. */
enum batch_outcome batches_add(struct sample *sample, uint64_t now);
enum batch_outcome batches_remove(const void *block, enum record_kind kind, uint64_t now);
bool batches_detach(const void *block, struct detached_sample *out);
enum batch_outcome batches_end(const struct detached_sample *detached, uint64_t now);

struct batches_limits {
    uint32_t open_count;
    uint64_t bytes, until; /* for each batch */
} OWN_LINE;

extern struct batches_limits batches_limits __attribute__((visibility("hidden")));

static inline bool batches_are_used(void)
{
    return __atomic_load_n(&batches_limits.open_count, __ATOMIC_RELAXED);
}

/* The rest needs the table lock. */

/* Brings the sites and the totals up to date. */
void batches_count(void);

/* Does that too, and gives the address's shard to the caller. False if a thread is stuck in it. */
bool batches_close(uintptr_t address);
bool batches_close_all(void);

/* It does nothing under a limit on memory, since a batch is never unmapped. */
void batches_open(uintptr_t address);
bool batches_have_been_used(void);

/* Until the next call, the batches may hold back so many bytes in all, and nothing after `until`.
 */
void batches_allow(uint64_t bytes, uint64_t until);

/* In a forked child, which must then count the batches. Returns whether a thread that is now gone
 * was changing a shard. */
bool batches_reset_after_fork(void);
