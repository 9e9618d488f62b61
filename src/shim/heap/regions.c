#include "shim/heap/regions.h"

#include "shim/base/ranges.h"

/* A range's value is its birth, and its tag its site. */
POOL_DEFINE(nodes, struct range, 11, 1U << 22);
static struct ranges regions = {.pool = &nodes};

bool regions_reserve(void)
{
    return ranges_reserve(&regions);
}

void regions_add(const struct region *region)
{
    ranges_add(&regions,
               &(struct range){region->start, region->end, region->birth, region->site, {0}});
}

const struct pool *regions_pool(void)
{
    return &nodes;
}

bool regions_remove(uintptr_t start, uintptr_t end, uint64_t born_by, regions_listener *listener)
{
    struct range *range;
    bool has_removed = false;
    for (uintptr_t at = start;
         at < end && (range = ranges_first_above(&regions, at)) && range->start < end;) {
        const struct region whole = {range->start, range->end, range->value, range->tag};
        at = whole.end;
        if (whole.birth > born_by)
            continue;
        bool keeps_head = start > whole.start, keeps_tail = whole.end > end;
        if (keeps_head) {
            range->end = start;
            keeps_tail = keeps_tail && regions_reserve();
            if (keeps_tail)
                regions_add(&(struct region){end, whole.end, whole.birth, whole.site});
        } else if (keeps_tail) {
            range->start = end;
        } else {
            ranges_remove(&regions, range);
        }
        uint64_t bytes = (keeps_tail ? end : whole.end) - (keeps_head ? start : whole.start);
        listener(&whole, bytes, keeps_head + keeps_tail);
        has_removed = true;
    }
    return has_removed;
}

void regions_clear(void)
{
    ranges_clear(&regions);
}

void regions_repair(void)
{
    ranges_repair(&regions);
}
