#include "target/spans.h"

static struct span *item_at(const void *items, size_t item_size, size_t index)
{
    return (struct span *)((const char *)items + index * item_size);
}

size_t spans_first_above(const void *items, size_t count, size_t item_size, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (item_at(items, item_size, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void *spans_find(const void *items, size_t count, size_t item_size, uintptr_t address)
{
    const size_t index = spans_first_above(items, count, item_size, address);
    struct span *item = index < count ? item_at(items, item_size, index) : NULL;
    return item && item->start <= address ? item : NULL;
}

void span_set_add(struct scratch *scratch, span_set *set, struct span span)
{
    if (!span_is_empty(span))
        SCRATCH_PUSH(scratch, set, span);
}

void span_set_normalize(span_set *set)
{
    SPANS_SORT(set);
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (!count || set->items[i].start > set->items[count - 1].end)
            set->items[count++] = set->items[i];
        else if (set->items[i].end > set->items[count - 1].end)
            set->items[count - 1].end = set->items[i].end;
    }
    set->count = count;
}

bool span_set_next_inside(const span_set *set, struct span *rest, struct span *part)
{
    size_t index = SPANS_FIRST_ABOVE(set, rest->start);
    if (index == set->count)
        return false;
    *part = span_overlap(*rest, set->items[index]);
    rest->start = part->end;
    return !span_is_empty(*part);
}

bool span_set_next_outside(const span_set *set, struct span *rest, struct span *part)
{
    size_t index = SPANS_FIRST_ABOVE(set, rest->start);
    if (index < set->count && set->items[index].start <= rest->start)
        rest->start = set->items[index++].end;
    *part = *rest;
    if (index < set->count && set->items[index].start < part->end)
        part->end = set->items[index].start;
    rest->start = part->end;
    return !span_is_empty(*part);
}
