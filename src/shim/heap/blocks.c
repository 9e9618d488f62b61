#include "shim/heap/blocks.h"

#include "shim/base/os.h"
#include "shim/base/tuning.h"

#include <string.h>

/* The index is in shards, each for 2 MiB of the filter's addresses, so that growing it never holds
 * the lock for long. A slot is the position of an address's bit in its shard of the filter. */
enum {
    SHARD_SHIFT = 21,
    SHARDS = 1 << (BLOCKS_FILTER_BITS + 7 - SHARD_SHIFT),
    SHARD_SLOT_BITS = SHARD_SHIFT - 4,
    FIRST_BUCKET_BITS = 8,
};

uint8_t blocks_filter[1 << BLOCKS_FILTER_BITS] __attribute__((aligned(4096)));

POOL_DEFINE(samples, struct sample, 12, 1U << 28);
static uint32_t first_unused; /* a list through `next`; an unused sample has address 0 */
static uint32_t taken_count;

static struct shard {
    uint32_t *buckets;
    uint32_t bucket_bits, count;
} shards[SHARDS];

/* So that a heap with few samples in many shards needs no mapping for each. */
static uint32_t first_buckets[SHARDS][1 << FIRST_BUCKET_BITS];

static struct sample *sample_at(uint32_t id)
{
    return pool_at(&samples, id);
}

static struct shard *shard_of(uintptr_t address)
{
    return &shards[address >> SHARD_SHIFT & (SHARDS - 1)];
}

static uint32_t slot_of(uintptr_t address)
{
    return (uint32_t)(address >> 4) & ((1U << SHARD_SLOT_BITS) - 1);
}

/* Samples that share a filter bit share a chain, so a removal can tell whether the bit stays.
 * Nearby addresses get nearby buckets. */
static uint32_t *bucket_of(const struct shard *shard, uintptr_t address)
{
    uint32_t slot = slot_of(address), bits = shard->bucket_bits;
    uint32_t scatter = (slot >> bits) * 0x9e3779b1U >> (32 - bits);
    return &shard->buckets[(slot + scatter) & ((1U << bits) - 1)];
}

static void set_filter(uintptr_t address, bool value)
{
    uint8_t *byte = blocks_filter_byte((const void *)address);
    unsigned bit = 1U << (address >> 4 & 7);
    __atomic_store_n(byte, (uint8_t)(value ? *byte | bit : *byte & ~bit), __ATOMIC_RELAXED);
}

static inline void push(uint32_t *list, struct sample *sample, uint32_t id)
{
    sample->next = *list;
    *list = id;
}

/* At most half full: a chain's second link is a likely cache miss. If there is no memory for that,
 * the chains grow longer. */
static __attribute__((noinline)) void reindex(struct shard *shard, uint32_t count)
{
    struct shard old = *shard;
    unsigned bits = FIRST_BUCKET_BITS;
    while (old.buckets && bits < SHARD_SLOT_BITS && count > 1U << (bits - 1))
        bits++;
    if (bits == old.bucket_bits)
        return;
    uint32_t *fresh = bits > FIRST_BUCKET_BITS
                          ? os_map(sizeof *fresh << bits)
                          : memset(first_buckets[shard - shards], 0, sizeof *first_buckets);
    if (!fresh)
        return;
    shard->buckets = fresh;
    shard->bucket_bits = bits;
    for (uint32_t bucket = 0; old.buckets && bucket < 1U << old.bucket_bits; bucket++) {
        for (uint32_t id = old.buckets[bucket], next; id; id = next) {
            struct sample *sample = sample_at(id);
            next = sample->next;
            push(bucket_of(shard, sample->address), sample, id);
        }
    }
    if (old.bucket_bits > FIRST_BUCKET_BITS)
        os_unmap(old.buckets, sizeof *fresh << old.bucket_bits);
}

static inline void fit_buckets(struct shard *shard, uint32_t count)
{
    uint32_t size = 1U << shard->bucket_bits;
    if ((2 * count > size && shard->bucket_bits < SHARD_SLOT_BITS) ||
        (32 * count < size && shard->bucket_bits > FIRST_BUCKET_BITS))
        reindex(shard, count);
}

INLINED bool blocks_reserve(uintptr_t address)
{
    struct shard *shard = shard_of(address);
    fit_buckets(shard, shard->count + 1);
    if (!first_unused && pool_prepare(&samples))
        first_unused = pool_commit(&samples);
    return first_unused;
}

bool blocks_holds(uintptr_t address)
{
    if (!blocks_may_be_sampled((const void *)address))
        return false;
    uint32_t id = *bucket_of(shard_of(address), address);
    while (id && sample_at(id)->address != address)
        id = sample_at(id)->next;
    return id;
}

static inline void link_sample(struct shard *shard, struct sample *sample, uint32_t id)
{
    push(bucket_of(shard, sample->address), sample, id);
    shard->count++;
    set_filter(sample->address, true);
}

INLINED void blocks_put(const struct sample *sample)
{
    struct shard *shard = shard_of(sample->address);
    uint32_t id = first_unused;
    struct sample *entry = sample_at(id);
    first_unused = entry->next;
    taken_count++;

    /* The address goes in last, so that blocks_repair sees a sample whole or not at all. */
    entry->weight = sample->weight;
    entry->birth = sample->birth;
    entry->site = sample->site;
    entry->kind = sample->kind;
    __atomic_store_n(&entry->address, sample->address, __ATOMIC_RELEASE);
    link_sample(shard, entry, id);
}

bool blocks_take(const void *block, unsigned kind, struct sample *out)
{
    uintptr_t address = (uintptr_t)block;
    struct shard *shard = shard_of(address);
    if (!shard->buckets)
        return false;
    bool found = false, bit_is_shared = false;
    for (uint32_t *link = bucket_of(shard, address), id; (id = *link);) {
        struct sample *sample = sample_at(id);
        if (sample->address == address && sample->kind == kind) {
            *out = *sample;
            *link = sample->next;
            sample->address = 0;
            push(&first_unused, sample, id);
            taken_count--;
            shard->count--;
            found = true;
        } else {
            bit_is_shared |= slot_of(sample->address) == slot_of(address);
            link = &sample->next;
        }
    }
    if (!bit_is_shared)
        set_filter(address, false);
    return found;
}

const struct pool *blocks_pool(void)
{
    return &samples;
}

uint64_t blocks_bytes_used(void)
{
    return (uint64_t)taken_count * (sizeof(struct sample) + 3 * sizeof(uint32_t));
}

void blocks_clear(void)
{
    for (uint32_t id = 1; id <= *samples.count; id++) {
        struct sample *sample = sample_at(id), taken;
        if (sample->address && sample->kind != BLOCKS_WATCH)
            blocks_take((const void *)sample->address, sample->kind, &taken);
    }
}

void blocks_release(void)
{
    for (uint32_t id = 1; id <= *samples.count; id++)
        if (sample_at(id)->address)
            set_filter(sample_at(id)->address, false);
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        if (shard->bucket_bits > FIRST_BUCKET_BITS)
            os_unmap(shard->buckets, sizeof *shard->buckets << shard->bucket_bits);
        *shard = (struct shard){0};
    }
    first_unused = taken_count = 0;
    pool_release(&samples);
}

void blocks_repair(void)
{
    memset(shards, 0, sizeof shards);
    first_unused = taken_count = 0;
    for (uint32_t id = *samples.count; id > 0; id--) {
        struct sample *sample = sample_at(id);
        struct shard *shard = shard_of(sample->address);
        if (!sample->address) {
            push(&first_unused, sample, id);
            continue;
        }
        fit_buckets(shard, shard->count + 1);
        link_sample(shard, sample, id);
        taken_count++;
    }
}
