#include "common/retention.h"

#include <string.h>

uint64_t retention_thin(struct retention_entry *entries, size_t count)
{
    size_t victim = 0;
    uint64_t shortest = UINT64_MAX;
    for (size_t i = 1; i + 1 < count; i++) {
        uint64_t gap = entries[i + 1].time - entries[i - 1].time;
        if (gap < shortest) {
            shortest = gap;
            victim = i;
        }
    }
    uint64_t number = entries[victim].number;
    memmove(&entries[victim], &entries[victim + 1], (count - victim - 1) * sizeof *entries);
    return number;
}
