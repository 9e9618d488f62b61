#include "shim/heap/blocks.h"

#include "shim/base/os.h"
#include "shim/base/pool.h"

/* A slot is the position of an address's bit in the filter. */
enum { SLOT_BITS = BLOCKS_FILTER_BITS + 3, FIRST_BUCKET_BITS = 10 };

uint8_t blocks_filter[1 << BLOCKS_FILTER_BITS] __attribute__((aligned(4096)));

POOL_DEFINE(samples, struct sample, 12, 1U << 28);
static uint32_t first_unused; /* a list through `next`; an unused sample has address 0 */
static uint32_t sample_count;
static uint32_t *buckets;
static unsigned bucket_bits;

static struct sample *sample_at(uint32_t id)
{
    return pool_at(&samples, id);
}

static uint32_t slot_of(uintptr_t address)
{
    return (uint32_t)(address >> 4) & ((1U << SLOT_BITS) - 1);
}

/* Samples that share a filter bit share a chain, so a removal can tell whether the bit stays.
 * Nearby addresses get nearby buckets. */
static uint32_t *bucket_of(uintptr_t address)
{
    uint32_t slot = slot_of(address);
    uint32_t scatter = (slot >> bucket_bits) * 0x9e3779b1U >> (32 - bucket_bits);
    return &buckets[(slot + scatter) & ((1U << bucket_bits) - 1)];
}

static void set_filter(uintptr_t address, bool value)
{
    uint8_t *byte = blocks_filter_byte((const void *)address);
    unsigned bit = 1U << (address >> 4 & 7);
    __atomic_store_n(byte, (uint8_t)(value ? *byte | bit : *byte & ~bit), __ATOMIC_RELAXED);
}

static void link_sample(uint32_t id)
{
    struct sample *sample = sample_at(id);
    uint32_t *bucket = bucket_of(sample->address);
    sample->next = *bucket;
    *bucket = id;
    sample_count++;
    set_filter(sample->address, true);
}

static void retire_sample(uint32_t id)
{
    struct sample *sample = sample_at(id);
    sample->address = 0;
    sample->next = first_unused;
    first_unused = id;
}

static void reindex(unsigned bits)
{
    uint32_t *fresh = os_map(sizeof *buckets << bits);
    if (!fresh)
        return;
    os_unmap(buckets, sizeof *buckets << bucket_bits);
    buckets = fresh;
    bucket_bits = bits;
    first_unused = sample_count = 0;
    for (uint32_t id = *samples.count; id > 0; id--) {
        if (sample_at(id)->address)
            link_sample(id);
        else
            retire_sample(id);
    }
}

/* At most half full: a chain's second link is a likely cache miss. */
static unsigned bits_for(uint32_t count)
{
    unsigned bits = FIRST_BUCKET_BITS;
    while (bits < SLOT_BITS && count >= 1U << (bits - 1))
        bits++;
    return bits;
}

bool blocks_reserve(void)
{
    if (!buckets || (bucket_bits < SLOT_BITS && sample_count == 1U << (bucket_bits - 1)))
        reindex(bits_for(sample_count));
    return buckets && (first_unused || pool_prepare(&samples));
}

void blocks_put(const struct sample *sample)
{
    uint32_t id = first_unused;
    if (id)
        first_unused = sample_at(id)->next;
    else
        id = pool_commit(&samples);

    /* The address goes in last, so that blocks_repair sees a sample whole or not at all. */
    struct sample *entry = sample_at(id);
    entry->weight = sample->weight;
    entry->birth = sample->birth;
    entry->site = sample->site;
    entry->kind = sample->kind;
    __atomic_store_n(&entry->address, sample->address, __ATOMIC_RELEASE);
    link_sample(id);
}

bool blocks_take(const void *block, unsigned kind, struct sample *out)
{
    uintptr_t address = (uintptr_t)block;
    if (!buckets)
        return false;
    bool found = false, bit_is_shared = false;
    for (uint32_t *link = bucket_of(address), id; (id = *link);) {
        struct sample *sample = sample_at(id);
        if (sample->address == address && sample->kind == kind) {
            *out = *sample;
            *link = sample->next;
            retire_sample(id);
            sample_count--;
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

uint32_t blocks_last_id(void)
{
    return *samples.count;
}

const struct sample *blocks_sample_at(uint32_t id)
{
    return sample_at(id);
}

uint64_t blocks_bytes_used(void)
{
    return (uint64_t)sample_count * (sizeof(struct sample) + 3 * sizeof *buckets);
}

void blocks_clear(void)
{
    for (uint32_t id = 1; id <= *samples.count; id++) {
        struct sample *sample = sample_at(id), taken;
        if (sample->address && sample->kind != BLOCKS_WATCH)
            blocks_take((const void *)sample->address, sample->kind, &taken);
    }
}

void blocks_repair(void)
{
    buckets = NULL;
    reindex(bits_for(*samples.count));
}
