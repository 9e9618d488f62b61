/* The program's mappings. Unlike heap blocks, any part of one can be released.
 * Everything here needs the table lock. */
#pragma once

#include "shim/base/pool.h"

#include <stdbool.h>
#include <stdint.h>

struct region {
    uintptr_t start, end;
    uint64_t birth;
    uint32_t site;
};

/* Told that `bytes` of a region are gone, and how many pieces of it are left: 0, 1 or 2. */
typedef void regions_listener(const struct region *region, uint64_t bytes, int pieces_left);

/* Makes room for one regions_add, or returns false. */
bool regions_reserve(void);

/* The range must be free of other regions. */
void regions_add(const struct region *region);

/* Takes the range out of every region born up to `born_by`. A later one is another thread's new
 * mapping, made between our munmap and this call. Returns whether there was any. */
bool regions_remove(uintptr_t start, uintptr_t end, uint64_t born_by, regions_listener *listener);

/* Of struct range, for scans. */
const struct pool *regions_pool(void);

void regions_clear(void);

/* Restores the order, after a fork interrupted a change. */
void regions_repair(void);
