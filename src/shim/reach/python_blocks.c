#include "shim/reach/python_blocks.h"

#include "shim/python/pools.h"
#include "shim/reach/starts.h"

static range_set *pools;
static uintptr_t mapping_end;

static void add_pools(uintptr_t start, uintptr_t end)
{
    const size_t size = pools_size();
    for (start += -start & (size - 1); start < end && start + size <= mapping_end; start += size)
        if (pools_visit(start, starts_add))
            range_set_add(pools, start, start + size);
}

void python_blocks_add(const mappings *map, range_set *allocator_memory)
{
    pools = allocator_memory;
    for (size_t i = 0; pools_size() && i < map->count; i++) {
        const struct mapping *mapping = &map->items[i];
        mapping_end = mapping->end;
        if (mapping->is_anonymous && mapping->is_readable && mapping->is_writable &&
            mapping->is_dirty && !mapping->is_shared)
            memory_map_for_touched(mapping->start, mapping->end, false, add_pools);
    }
}
