#include "shim/heap/regions.h"

#include "shim/base/pool.h"

/* Highest address first: the kernel maps downwards, so a new region usually goes at the end. */
POOL_DEFINE(regions, struct region, 11, 1U << 22);

static struct region *region_at(uint32_t id)
{
    return pool_at(&regions, id);
}

/* The first region that starts below `address`, or one past the last. */
static uint32_t first_below(uintptr_t address)
{
    uint32_t low = 1, high = *regions.count + 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (region_at(middle)->start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool regions_reserve(void)
{
    return pool_prepare(&regions);
}

void regions_add(const struct region *region)
{
    uint32_t place = first_below(region->start);
    for (uint32_t id = *regions.count + 1; id > place; id--)
        *region_at(id) = *region_at(id - 1);
    *region_at(place) = *region;
    pool_commit(&regions);
}

/* Closes up the empty and out-of-order regions from `first` on. */
static void compact(uint32_t first)
{
    uint32_t kept = first - 1;
    for (uint32_t id = first; id <= *regions.count; id++) {
        const struct region *region = region_at(id);
        if (region->start < region->end && (!kept || region->end <= region_at(kept)->start))
            *region_at(++kept) = *region;
    }
    *regions.count = kept;
}

void regions_remove(uintptr_t start, uintptr_t end, uint64_t born_by, regions_listener *listener)
{
    uint32_t first = first_below(end);
    bool any_emptied = false;
    for (uint32_t id = first; id <= *regions.count && region_at(id)->end > start; id++) {
        struct region *region = region_at(id), whole = *region;
        if (region->birth > born_by)
            continue;
        bool keeps_head = whole.start<start, keeps_tail = whole.end> end;
        if (keeps_head) {
            struct region tail = {end, whole.end, whole.birth, whole.site};
            region->end = start;
            keeps_tail = keeps_tail && regions_reserve();
            if (keeps_tail)
                regions_add(&tail);
        } else {
            region->start = keeps_tail ? end : whole.end;
            any_emptied |= !keeps_tail;
        }
        uint64_t bytes = (keeps_tail ? end : whole.end) - (keeps_head ? start : whole.start);
        listener(&whole, bytes, keeps_head + keeps_tail);
        if (keeps_head)
            break;
    }
    if (any_emptied)
        compact(first);
}

void regions_clear(void)
{
    pool_release(&regions);
}

void regions_repair(void)
{
    compact(1);
}
