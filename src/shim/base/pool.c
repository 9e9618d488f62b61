#include "shim/base/pool.h"

#include "shim/base/os.h"
#include "shim/base/tuning.h"

/* A pool that has grown this far is likely to fill its next chunk too. */
enum { LAZY_CHUNKS = 2 };

void (*pool_growth_watcher)(void);

static size_t chunk_size(const struct pool *pool)
{
    return (size_t)pool->item_size << pool->chunk_shift;
}

static RARE void map_chunk(const struct pool *pool, uint32_t chunk)
{
    pool->chunks[chunk] = (chunk < LAZY_CHUNKS ? os_map : os_map_resident)(chunk_size(pool));
    if (chunk && pool->chunks[chunk] && pool_growth_watcher)
        pool_growth_watcher();
}

void *pool_prepare(const struct pool *pool)
{
    uint32_t id = *pool->count + 1, chunk = id >> pool->chunk_shift;
    if (chunk >= pool->max_chunks)
        return NULL;
    if (!pool->chunks[chunk])
        map_chunk(pool, chunk);
    return pool->chunks[chunk] ? pool_at(pool, id) : NULL;
}

void pool_release(const struct pool *pool)
{
    *pool->count = 0;
    for (uint32_t i = 0; i < pool->max_chunks && pool->chunks[i]; i++) {
        char *chunk = pool->chunks[i];
        pool->chunks[i] = NULL;
        os_unmap(chunk, chunk_size(pool));
    }
}
