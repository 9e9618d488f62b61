/* Finds which of many address ranges holds an address. They may overlap. Zeroed is empty. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

struct range {
    uint64_t start, end;
    uint64_t max_end; /* The highest end up to here, once sorted. */
    size_t value;
};

struct ranges {
    VECTOR(struct range) list;
};

/* Ignores an empty range. */
void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, size_t value);

/* Call it between the last addition and the first search. */
void ranges_sort(struct ranges *ranges);

/* Each range that holds the address in turn, then NULL; pass NULL as `previous` for the first.
 * Later starts come first, and of equal starts the last added. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address,
                                const struct range *previous);

void ranges_free(struct ranges *ranges);
