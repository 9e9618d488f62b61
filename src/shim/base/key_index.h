/* Finds the items of a pool by the 64-bit hash that each begins with. Equal hashes are taken for
 * equal items: among a million, the chance that any two collide is 3 in 100 million. */
#pragma once

#include "shim/base/pool.h"

#include <stdbool.h>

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
