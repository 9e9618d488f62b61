#include "util/ranges.h"

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, size_t value)
{
    if (start < end)
        vector_push(&ranges->list, {.start = start, .end = end, .value = value});
}

static int by_start(const void *left_range, const void *right_range)
{
    const struct range *left = left_range, *right = right_range;
    return COMPARE(left->start, right->start) ?: COMPARE(left->value, right->value);
}

void ranges_sort(struct ranges *ranges)
{
    vector_sort(&ranges->list, by_start);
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
