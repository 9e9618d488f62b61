#include "shim/base/key_index.h"

#include "shim/base/os.h"

enum { FIRST_SIZE = 1024 };

static void insert(struct key_index *index, const struct pool *pool, uint32_t id)
{
    uint32_t slot = (uint32_t)(*(const uint64_t *)pool_at(pool, id) >> 32);
    while (index->slots[slot & index->mask])
        slot++;
    __atomic_store_n(&index->slots[slot & index->mask], id, __ATOMIC_RELEASE);
}

/* Leaves the index at most half full. */
static __attribute__((noinline)) bool rebuild(struct key_index *index, const struct pool *pool)
{
    size_t size = FIRST_SIZE;
    while (size < 2 * ((size_t)*pool->count + 1))
        size *= 2;
    struct key_index larger = {os_map_resident(size * sizeof(uint32_t)),
                               .mask = (uint32_t)(size - 1)};
    if (!larger.slots)
        return false;
    for (uint32_t id = 1; id <= *pool->count; id++)
        insert(&larger, pool, id);
    if (!index->has_unlocked_readers)
        os_unmap(index->slots, ((size_t)index->mask + 1) * sizeof(uint32_t));
    __atomic_store_n(&index->slots, larger.slots, __ATOMIC_RELEASE);
    __atomic_store_n(&index->mask, larger.mask, __ATOMIC_RELEASE);
    return true;
}

void *key_index_prepare(struct key_index *index, const struct pool *pool)
{
    if ((!index->slots || *pool->count > index->mask / 2) && !rebuild(index, pool))
        return NULL;
    return pool_prepare(pool);
}

uint32_t key_index_commit(struct key_index *index, const struct pool *pool)
{
    uint32_t id = pool_commit(pool);
    insert(index, pool, id);
    return id;
}

void key_index_repair(struct key_index *index, const struct pool *pool)
{
    index->slots = NULL;
    index->mask = 0;
    rebuild(index, pool);
}

void key_index_release(struct key_index *index, const struct pool *pool)
{
    os_unmap(index->slots, ((size_t)index->mask + 1) * sizeof(uint32_t));
    index->slots = NULL;
    index->mask = 0;
    pool_release(pool);
}
