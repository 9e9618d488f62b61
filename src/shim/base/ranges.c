/* A treap: ordered by address, and a heap by a hash of each node's id. Nothing here recurses. */
#include "shim/base/ranges.h"

#include "shim/base/key_index.h"

enum { LOWER, HIGHER };

static struct range *range_at(const struct ranges *ranges, uint32_t id)
{
    return pool_at(ranges->pool, id);
}

static uint64_t priority_of(uint32_t id)
{
    return key_mix(key_mix(1, id), id);
}

static void link_node(struct ranges *ranges, uint32_t id)
{
    struct range *added = range_at(ranges, id);
    uint32_t *link = &ranges->root;
    while (*link && priority_of(*link) > priority_of(id)) {
        struct range *node = range_at(ranges, *link);
        link = &node->children[added->start > node->start];
    }
    /* The subtree that it displaces is split into its two children. */
    uint32_t *ends[] = {&added->children[LOWER], &added->children[HIGHER]};
    for (uint32_t rest = *link; rest;) {
        struct range *node = range_at(ranges, rest);
        int side = node->start > added->start;
        *ends[side] = rest;
        ends[side] = &node->children[!side];
        rest = *ends[side];
    }
    *ends[LOWER] = *ends[HIGHER] = 0;
    *link = id;
}

/* An unused node has the end 0. */
static void retire_node(struct ranges *ranges, uint32_t id)
{
    range_at(ranges, id)->end = 0;
    range_at(ranges, id)->children[LOWER] = ranges->first_unused;
    ranges->first_unused = id;
}

bool ranges_reserve(struct ranges *ranges)
{
    return ranges->first_unused || pool_prepare(ranges->pool);
}

void ranges_add(struct ranges *ranges, const struct range *range)
{
    uint32_t id = ranges->first_unused;
    if (id)
        ranges->first_unused = range_at(ranges, id)->children[LOWER];
    else
        id = pool_commit(ranges->pool);
    /* The end goes in last, so that ranges_repair sees a range whole or not at all. */
    struct range *node = range_at(ranges, id);
    *node = (struct range){.start = range->start, .value = range->value, .tag = range->tag};
    __atomic_store_n(&node->end, range->end, __ATOMIC_RELEASE);
    link_node(ranges, id);
}

struct range *ranges_first_above(const struct ranges *ranges, uintptr_t address)
{
    struct range *found = NULL;
    for (uint32_t id = ranges->root; id;) {
        struct range *node = range_at(ranges, id);
        if (node->end > address)
            found = node;
        id = node->children[node->end <= address];
    }
    return found;
}

void ranges_remove(struct ranges *ranges, struct range *range)
{
    uint32_t *link = &ranges->root;
    for (struct range *node; (node = range_at(ranges, *link)) != range;)
        link = &node->children[range->start > node->start];
    /* Its two children are merged in its place. */
    uint32_t id = *link, rest[] = {range->children[LOWER], range->children[HIGHER]};
    while (rest[LOWER] && rest[HIGHER]) {
        int side = priority_of(rest[HIGHER]) > priority_of(rest[LOWER]);
        *link = rest[side];
        link = &range_at(ranges, rest[side])->children[!side];
        rest[side] = *link;
    }
    *link = rest[LOWER] | rest[HIGHER];
    retire_node(ranges, id);
}

void ranges_clear(struct ranges *ranges)
{
    ranges->root = ranges->first_unused = 0;
    pool_release(ranges->pool);
}

void ranges_repair(struct ranges *ranges)
{
    ranges->root = ranges->first_unused = 0;
    for (uint32_t id = pool_count(ranges->pool); id > 0; id--) {
        const struct range *range = range_at(ranges, id);
        const struct range *above = ranges_first_above(ranges, range->start);
        if (range->start < range->end && (!above || above->start >= range->end))
            link_node(ranges, id);
        else
            retire_node(ranges, id);
    }
}
