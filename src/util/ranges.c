#include "util/ranges.h"

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, size_t value)
{
    if (start < end)
        vector_push(&ranges->list, {.start = start, .end = end, .value = value});
}

/* A radix sort, since a library may have 100,000 symbols and qsort takes five times as long. */
static void sort_by_start(struct range *list, size_t count)
{
    struct range *spare = memory_zeroed(count, sizeof(*list)), *from = list, *to = spare;
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= list[i].start ^ list->start;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing >> shift))
            continue;
        size_t places[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            places[(uint8_t)(from[i].start >> shift) + 1]++;
        for (size_t digit = 0; digit < UINT8_MAX; digit++)
            places[digit + 1] += places[digit];
        for (size_t i = 0; i < count; i++)
            to[places[(uint8_t)(from[i].start >> shift)]++] = from[i];
        from = to;
        to = to == list ? spare : list;
    }
    if (from != list)
        memcpy(list, from, count * sizeof(*list));
    free(spare);
}

void ranges_sort(struct ranges *ranges)
{
    sort_by_start(ranges->list.items, ranges->list.count);
    uint64_t max_end = 0;
    for (size_t i = 0; i < ranges->list.count; i++) {
        struct range *range = &ranges->list.items[i];
        range->max_end = max_end = range->end > max_end ? range->end : max_end;
    }
}

static size_t count_starting_by(const struct ranges *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->list.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address,
                                const struct range *previous)
{
    const struct range *list = ranges->list.items;
    size_t left = previous ? (size_t)(previous - list) : count_starting_by(ranges, address);
    while (left-- && list[left].max_end > address)
        if (list[left].end > address)
            return &list[left];
    return NULL;
}

void ranges_free(struct ranges *ranges)
{
    vector_free(&ranges->list);
}
