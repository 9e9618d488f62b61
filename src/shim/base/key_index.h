/* Finds the items of a pool by the 64-bit hash that each begins with. Equal hashes are taken for
 * equal items: among a million, the chance that any two collide is 3 in 100 million. */
#pragma once

#include "shim/base/pool.h"

#include <stdbool.h>
#include <string.h>

enum { KEY_INDEX_BYTES_PER_ITEM = 16 }; /* at most */

struct key_index {
    uint32_t *slots;
    uint32_t mask;
    /* Outgrown slots then stay mapped, so that finding needs no lock. It may miss a new item. */
    bool has_unlocked_readers;
};

/* One step of the hash. Different values give different results for the same `key`. */
static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * 0x9e3779b97f4a7c15UL;
    return key ^ key >> 29;
}

static inline uint64_t key_mix_text(uint64_t key, const char *text)
{
    for (; *text; text++)
        key = key_mix(key, (unsigned char)*text);
    return key;
}

static inline uint64_t key_mix_16(uint64_t key, const uint8_t *first_8, const uint8_t *last_8)
{
    uint64_t first, last;
    memcpy(&first, first_8, sizeof first);
    memcpy(&last, last_8, sizeof last);
    unsigned __int128 product = (unsigned __int128)(first ^ 0x9e3779b97f4a7c15UL) * (last ^ key);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Mixes in `size` bytes, 16 at a step. The last step may overlap the one before. */
static inline uint64_t key_mix_bytes(uint64_t key, const uint8_t *at, size_t size)
{
    const uint8_t *end = at + size;
    key = key_mix(key, ~size);
    if (size < 8) {
        uint64_t word = 0;
        while (at < end)
            word = word << 8 | *at++;
        return key_mix(key, word);
    }
    if (size <= 16)
        return key_mix_16(key, at, end - 8);
    for (const uint8_t *last = end - 16; at < last; at += 16)
        key = key_mix_16(key, at, at + 8);
    return key_mix_16(key, end - 16, end - 8);
}

/* Returns the item's id, or 0. */
static inline uint32_t key_index_find(const struct key_index *index, const struct pool *pool,
                                      uint64_t key)
{
    uint32_t mask = __atomic_load_n(&index->mask, __ATOMIC_ACQUIRE);
    const uint32_t *slots = __atomic_load_n(&index->slots, __ATOMIC_ACQUIRE);
    if (!mask)
        return 0;
    for (uint32_t slot = (uint32_t)(key >> 32);; slot++) {
        uint32_t id = __atomic_load_n(&slots[slot & mask], __ATOMIC_ACQUIRE);
        if (!id || *(const uint64_t *)pool_at(pool, id) == key)
            return id;
    }
}

/* pool_prepare and pool_commit, for a pool with an index. */
void *key_index_prepare(struct key_index *index, const struct pool *pool);
uint32_t key_index_commit(struct key_index *index, const struct pool *pool);

/* Makes the index anew from the pool, trusting nothing in the old one. */
void key_index_repair(struct key_index *index, const struct pool *pool);

/* Empties the index and its pool, and gives their memory back. Nobody may be reading either. */
void key_index_release(struct key_index *index, const struct pool *pool);
