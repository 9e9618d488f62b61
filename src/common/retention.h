/* Which snapshot to give up when a series is longer than it may be. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct retention_entry {
    uint64_t number, time;
};

/* Removes one of `count` entries in time order, and returns its number. The last always stays and
 * the first while it can; of the rest, the one goes that leaves the shortest gap. */
uint64_t retention_thin(struct retention_entry *entries, size_t count);
