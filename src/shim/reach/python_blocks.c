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

/* A free-threaded build's freed objects lie among the roots. Their two counts of references, which
 * come just before the type, are 0. */
static bool is_freed(uintptr_t type)
{
    enum { PAGE = 4096, FLAG_BITS = 2 };
    const struct counts {
        uint32_t other, local;
        intptr_t shared;
    } *counts = (const struct counts *)type - 1;
    return interpreter.layout->is_free_threaded && type % PAGE >= sizeof *counts &&
           !counts->local && !(counts->shared >> FLAG_BITS);
}

uintptr_t python_blocks_integer(uintptr_t type, uintptr_t end)
{
    enum { DIGIT_BITS = 30, SIGN_BITS = 3, FIRST_WITH_SIGN_BITS = 12 };
    const struct integer {
        uintptr_t type, length;
        uint32_t digits[2];
    } *integer = (const struct integer *)type;
    if (type + sizeof *integer > end || is_freed(type))
        return 0;
    unsigned shift = interpreter.layout->minor >= FIRST_WITH_SIGN_BITS ? SIGN_BITS : 0;
    if (integer->length == 2UL << shift)
        return integer->digits[0] | (uintptr_t)integer->digits[1] << DIGIT_BITS;
    return integer->length == 1UL << shift ? integer->digits[0] : 0;
}
