/* The table of live samples, by address, and the filter that lets nearly every free skip it.
 * The filter may be read at any time. Everything else needs the table lock. */
#pragma once

#include "common/record.h"
#include "shim/base/pool.h"

#include <stddef.h>

/* Beside the record_kinds: not a sample, but a block whose free we want to hear of. Its site is a
 * module's id, or 0 for a block that scans are to ignore. */
enum { BLOCKS_WATCH = 3 };

/* What one sample stands for. */
struct sample_weight {
    uint64_t bytes;
    uint32_t objects;
    uint32_t excess; /* `bytes` less the block's size */
};

struct sample {
    uintptr_t address;
    struct sample_weight weight;
    uint64_t birth;
    uint32_t site : 30, kind : 2;
    uint32_t next;
};

/* One that is out of the table but still counted, while its block is in realloc. */
struct detached_sample {
    struct sample sample;
    uint32_t generation; /* the run's */
};

/* A bit for each 16 bytes of address, repeating every 512 MiB. Neighbours in the heap are
 * neighbours here, so the filter stays in cache and only pages near samples become resident. */
enum { BLOCKS_FILTER_BITS = 22 };
extern uint8_t blocks_filter[1 << BLOCKS_FILTER_BITS] __attribute__((visibility("hidden")));

static inline uint8_t *blocks_filter_byte(const void *block)
{
    size_t index = (uintptr_t)block >> 7 & ((1 << BLOCKS_FILTER_BITS) - 1);
#ifdef __x86_64__
    /* The same in two instructions, not three: the bits shifted out need no mask. */
    __asm__("leal (,%1,8), %k0\n\tshrl $10, %k0" : "=r"(index) : "r"(block) : "cc");
#endif
    return &blocks_filter[index];
}

/* The test that every free pays for: is any sample within the same 128 bytes? */
static inline bool blocks_is_near_sample(const void *block)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    bool near; /* an atomic load would not be folded into the comparison */
    __asm__ volatile("cmpb $0, %1" : "=@ccnz"(near) : "m"(*blocks_filter_byte(block)));
    return near;
#else
    return __atomic_load_n(blocks_filter_byte(block), __ATOMIC_RELAXED);
#endif
}

static inline bool blocks_may_be_sampled(const void *block)
{
    return __atomic_load_n(blocks_filter_byte(block), __ATOMIC_RELAXED) >>
               ((uintptr_t)block >> 4 & 7) &
           1;
}

/* blocks_may_be_sampled, for the fast paths, where the answer is nearly always no. */
static inline bool blocks_is_likely_sampled(const void *block)
{
    return __builtin_expect(blocks_is_near_sample(block), 0) && blocks_may_be_sampled(block);
}

/* Makes room for one call of blocks_put with that address, or returns false. */
bool blocks_reserve(uintptr_t address);
void blocks_put(const struct sample *sample); /* which must not be there under that kind */

bool blocks_holds(uintptr_t address); /* under any kind */

/* Removes the sample for `block` and returns it in `out`. Call it before the block goes back to
 * the allocator: after that another thread may be given the same address. */
bool blocks_take(const void *block, unsigned kind, struct sample *out);

/* Of the samples, for scans. One that is not in use has address 0. */
const struct pool *blocks_pool(void);

static inline uint32_t blocks_last_id(void)
{
    return pool_count(blocks_pool());
}

static inline const struct sample *blocks_sample_at(uint32_t id)
{
    return pool_at(blocks_pool(), id);
}

/* Memory that the samples now in the table take up. */
uint64_t blocks_bytes_used(void);

/* Drops every sample but the watches. */
void blocks_clear(void);

/* Rebuilds the index, after a fork interrupted a change. */
void blocks_repair(void);

/* Drops every sample and watch, and gives the memory back. */
void blocks_release(void);
