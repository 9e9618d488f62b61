#include "shim/reach/range_set.h"

void range_set_add(range_set *set, uintptr_t start, uintptr_t end)
{
    if (start < end)
        SCRATCH_PUSH(set, {start, end});
}

static void sift_down(struct span *items, size_t place, size_t count)
{
    struct span moved = items[place];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && items[child + 1].start > items[child].start;
        if (items[child].start <= moved.start)
            break;
        items[place] = items[child];
    }
    items[place] = moved;
}

/* qsort allocates, so this is a heapsort. */
static void sort(struct span *items, size_t count)
{
    for (size_t place = count / 2; place-- > 0;)
        sift_down(items, place, count);
    while (count-- > 1) {
        struct span highest = items[0];
        items[0] = items[count];
        items[count] = highest;
        sift_down(items, 0, count);
    }
}

void range_set_normalize(range_set *set)
{
    struct span *items = set->items;
    sort(items, set->count);
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (!kept || items[i].start > items[kept - 1].end)
            items[kept++] = items[i];
        else if (items[i].end > items[kept - 1].end)
            items[kept - 1].end = items[i].end;
    }
    set->count = kept;
}

/* The index of the first range that ends above `address`. */
static size_t first_above(const range_set *set, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool range_set_cover(const range_set *set, uintptr_t start, uintptr_t end)
{
    size_t i = first_above(set, start);
    return i < set->count && set->items[i].start <= start && end <= set->items[i].end;
}

void range_set_add_outside(range_set *out, uintptr_t start, uintptr_t end, const range_set *set)
{
    for (size_t i = first_above(set, start); i < set->count && set->items[i].start < end; i++) {
        range_set_add(out, start, set->items[i].start);
        start = set->items[i].end;
    }
    range_set_add(out, start, end);
}
