/* A set of address ranges that do not overlap, in a balanced tree. The caller serialises its use.
 */
#pragma once

#include "shim/base/pool.h"

#include <stdbool.h>

struct range {
    uintptr_t start, end;
    uint64_t value; /* this and the tag are the caller's */
    uint32_t tag;
    uint32_t children[2];
};

/* `pool` holds struct range. The rest starts as zero. */
struct ranges {
    const struct pool *pool;
    uint32_t root, first_unused;
};

/* Makes room for one ranges_add, or returns false. */
bool ranges_reserve(struct ranges *ranges);
void ranges_add(struct ranges *ranges, const struct range *range);

/* The lowest range that ends above `address`, or NULL. The caller may shorten it. */
struct range *ranges_first_above(const struct ranges *ranges, uintptr_t address);

void ranges_remove(struct ranges *ranges, struct range *range);
void ranges_clear(struct ranges *ranges);

/* Makes the tree anew, after a fork interrupted a change. */
void ranges_repair(struct ranges *ranges);
