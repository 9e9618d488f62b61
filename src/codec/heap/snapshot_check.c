#include "codec/heap/snapshot_check.h"

#include <math.h>

#include "util/readable.h"

struct bound {
    const char *part_name;
    double part;
    const char *whole_name;
    double whole;
};

/* Estimates are summed in different orders and rounded one by one. */
static struct error *check_bounds(const struct bound *bounds, size_t count, double rounding)
{
    const double margin = 1.01;
    for (const struct bound *bound = bounds; bound < bounds + count; bound++)
        if (bound->part > margin * bound->whole + rounding)
            return error_new("%s (%s) are more than %s (%s), so the file is damaged",
                             bound->part_name, readable_count(bound->part).text, bound->whole_name,
                             readable_count(bound->whole).text);
    return NULL;
}

static double sum_of(const int64_t *numbers, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)numbers[i];
    return sum;
}

/* A total of 0 is one that the file does not give. */
static double given(int64_t total)
{
    return total ? (double)total : INFINITY;
}

static struct error *check_row(const struct sample *sample, const struct scan_summary *scan)
{
    static const char allocated[] = "the bytes allocated", blocks[] = "the blocks allocated";
    const struct site *site = sample->site ?: &(struct site){0};
    const struct reach *reach = site->reach ?: &(struct reach){0};
    const int64_t *values = sample->values;
    double bytes = (double)(values[HEAP_ALLOC_SPACE] ?: site->aside[HEAP_ALLOC_SPACE]);
    double objects = (double)(values[HEAP_ALLOC_OBJECTS] ?: site->aside[HEAP_ALLOC_OBJECTS]);
    /* A scan's counts may exceed the row's estimates. */
    const double most_bytes = bytes + (reach->is_counted ? (double)scan->bytes : 0),
                 most_objects = objects + (reach->is_counted ? (double)scan->blocks : 0);
    double owned = 0;
    for (size_t i = 0; i < reach->owner_count; i++)
        owned += (double)reach->owners[i].bytes;
    const struct bound bounds[] = {
        {"the live bytes", (double)values[HEAP_INUSE_SPACE], allocated, bytes},
        {"the live blocks", (double)values[HEAP_INUSE_OBJECTS], blocks, objects},
        {"the bytes at the peak", (double)values[HEAP_PEAK_SPACE], allocated, bytes},
        {"the bytes by time of birth", sum_of(site->births, site->birth_count), allocated, bytes},
        {"the freed blocks", sum_of(site->lifetimes, site->lifetime_count), blocks, objects},
        {"the lost bytes", site->reach ? (double)values[HEAP_LOST_SPACE] : 0, allocated,
         most_bytes},
        {"the lost blocks", site->reach ? (double)values[HEAP_LOST_OBJECTS] : 0, blocks,
         most_objects},
        {"the probably lost bytes", (double)reach->probably_bytes, allocated, most_bytes},
        {"the indirectly lost bytes", (double)reach->indirect_bytes, allocated, most_bytes},
        {"the bytes lost at exit", (double)reach->late_bytes, allocated, most_bytes},
        {"the bytes with lost owners", owned, allocated, most_bytes},
        /* A mapping is scanned in whole pages. */
        {"the scanned bytes", sample->kind == KIND_MALLOC ? (double)reach->scanned_bytes : 0,
         allocated, most_bytes},
    };
    return check_bounds(bounds, COUNT_OF(bounds), SNAPSHOT_BIRTH_BUCKETS);
}

struct error *snapshot_check(const struct profile *profile, const int64_t header[HEAP_PEAK_SPACE])
{
    double sums[HEAP_PEAK_SPACE] = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        struct error *error = check_row(sample, &profile->snapshot.scan);
        if (error)
            return error_context(error, "row %zu", i + 1);
        for (size_t type = 0; type < HEAP_PEAK_SPACE; type++)
            sums[type] += (double)sample->values[type];
    }
    const struct scan_summary *scan = &profile->snapshot.scan;
    const struct bound bounds[] = {
        {"the rows' live bytes", sums[HEAP_INUSE_SPACE], "the header's",
         given(header[HEAP_INUSE_SPACE])},
        {"the rows' allocated bytes", sums[HEAP_ALLOC_SPACE], "the header's",
         given(header[HEAP_ALLOC_SPACE])},
        {"the rows' allocated blocks", sums[HEAP_ALLOC_OBJECTS], "the header's",
         given(header[HEAP_ALLOC_OBJECTS])},
        {"the peak's bytes", (double)profile->snapshot.peak.bytes, "all that were allocated",
         profile->snapshot.drops.samples ? INFINITY : given(header[HEAP_ALLOC_SPACE])},
        {"the scan's lost bytes", (double)scan->lost_bytes + (double)scan->probably_bytes,
         "all that it saw", given(scan->bytes)},
        {"the scan's lost blocks", (double)scan->lost_blocks + (double)scan->probably_blocks,
         "all that it saw", given(scan->blocks)},
    };
    return check_bounds(bounds, COUNT_OF(bounds), (double)profile->samples.count);
}
