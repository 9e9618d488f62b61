/* A growing array whose items never move, so that they can be read while it grows.
 * Ids count from 1. The caller serialises growth. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct pool {
    char **chunks;
    uint32_t *count;
    uint32_t max_chunks, item_size, chunk_shift;
};

/* Defines a pool for up to `limit` items, mapped 2^shift at a time. It is constant so that its
 * sizes fold into the code. */
#define POOL_DEFINE(name, type, shift, limit)                                                      \
    static char *name##_chunks[(limit) >> (shift)];                                                \
    static uint32_t name##_counted;                                                                \
    static const struct pool name = {name##_chunks, &name##_counted, (limit) >> (shift),           \
                                     sizeof(type), shift}

static inline void *pool_at(const struct pool *pool, uint32_t id)
{
    size_t index = id & ((1U << pool->chunk_shift) - 1);
    return pool->chunks[id >> pool->chunk_shift] + index * pool->item_size;
}

/* The place of the next item, or NULL if there is no room. It counts once pool_commit is called,
 * so a fork in between leaves no half-made item. */
void *pool_prepare(const struct pool *pool);

static inline uint32_t pool_commit(const struct pool *pool)
{
    uint32_t id = *pool->count + 1;
    __atomic_store_n(pool->count, id, __ATOMIC_RELEASE);
    return id;
}

static inline uint32_t pool_count(const struct pool *pool)
{
    return __atomic_load_n(pool->count, __ATOMIC_ACQUIRE);
}

/* If set, it is called whenever any pool has outgrown a chunk. */
extern void (*pool_growth_watcher)(void) __attribute__((visibility("hidden")));

/* Drops every item and gives the memory back. */
void pool_release(const struct pool *pool);
