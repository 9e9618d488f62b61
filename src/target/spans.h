/* Ranges of addresses, and sets of them. */
#pragma once

#include "common/scan/guide.h"
#include "common/sort.h"
#include "target/scratch.h"

/* Of a process on x86-64. */
#define HIGHEST_ADDRESS (1UL << 47)

static inline bool span_is_empty(struct span span)
{
    return span.start >= span.end;
}

static inline uintptr_t span_size(struct span span)
{
    return span_is_empty(span) ? 0 : span.end - span.start;
}

static inline bool span_holds(struct span span, uintptr_t address)
{
    return address >= span.start && address < span.end;
}

static inline struct span span_overlap(struct span a, struct span b)
{
    return (struct span){a.start > b.start ? a.start : b.start, a.end < b.end ? a.end : b.end};
}

static inline struct span span_shifted(struct span span, uintptr_t distance)
{
    return (struct span){span.start + distance, span.end + distance};
}

/* These work on a SCRATCH_ARRAY of any items that begin with a span. */

#define SPANS_SORT(array) sort_by_first_word((array)->items, (array)->count, sizeof *(array)->items)

/* In a sorted array without overlaps, the index of the first item that ends above `address`. */
#define SPANS_FIRST_ABOVE(array, address)                                                          \
    spans_first_above((array)->items, (array)->count, sizeof *(array)->items, address)
size_t spans_first_above(const void *items, size_t count, size_t item_size, uintptr_t address);

/* In such an array, the item that holds `address`, or NULL. */
#define SPANS_FIND(array, address)                                                                 \
    ((__typeof__((array)->items))spans_find((array)->items, (array)->count,                        \
                                            sizeof *(array)->items, address))

void *spans_find(const void *items, size_t count, size_t item_size, uintptr_t address);

/* Loops over the indexes of the items that overlap `wanted`. Their spans must be named `span`. */
#define FOR_EACH_OVERLAP(index, array, wanted)                                                     \
    for (size_t index = SPANS_FIRST_ABOVE(array, (wanted).start);                                  \
         (index) < (array)->count && (array)->items[index].span.start < (wanted).end; (index)++)

typedef SCRATCH_ARRAY(struct span) span_set;

void span_set_add(struct scratch *scratch, span_set *set, struct span span);

/* Sorts the spans, and joins those that touch. The functions below need that. */
void span_set_normalize(span_set *set);

/* Takes from the front of `*rest` its next part that is inside the set, or outside it. False once
 * there is none. */
bool span_set_next_inside(const span_set *set, struct span *rest, struct span *part);
bool span_set_next_outside(const span_set *set, struct span *rest, struct span *part);
