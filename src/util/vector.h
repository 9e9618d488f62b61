/* Growable arrays. A zeroed vector is empty. Growing one moves its items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

#define VECTOR(type) NAMED_VECTOR(, type)

/* Defines `struct name`, for a vector that is passed between functions. */
#define NAMED_VECTOR(name, type)                                                                   \
    struct name {                                                                                  \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define VECTOR_ITEM_SIZE(vector) sizeof(__typeof__(*(vector)->items))

static inline void *vector_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity ? needed + 4 : 2 * *capacity;
    return memory_resize(items, *capacity, size);
}

/* Adds `added` zeroed items and yields a pointer to the first. */
#define vector_extend(vector, added)                                                               \
    ({                                                                                             \
        __auto_type self_ = (vector);                                                              \
        size_t added_ = (added);                                                                   \
        self_->items = vector_grow(self_->items, &self_->capacity, self_->count + added_,          \
                                   VECTOR_ITEM_SIZE(self_));                                       \
        memset(self_->items + self_->count, 0, added_ * VECTOR_ITEM_SIZE(self_));                  \
        self_->count += added_;                                                                    \
        self_->items + (self_->count - added_);                                                    \
    })

#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(vector)->items) item_ = __VA_ARGS__;                                          \
        *vector_extend(vector, 1) = item_;                                                         \
    } while (0)

/* `source` must not point into the vector. */
#define vector_append(vector, source, length)                                                      \
    do {                                                                                           \
        size_t length_ = (length);                                                                 \
        if (length_)                                                                               \
            memcpy(vector_extend(vector, length_), source, length_ *VECTOR_ITEM_SIZE(vector));     \
    } while (0)

#define vector_sort(vector, compare)                                                               \
    do {                                                                                           \
        if ((vector)->count)                                                                       \
            qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare);            \
    } while (0)

#define vector_sort_with(vector, compare, context)                                                 \
    do {                                                                                           \
        if ((vector)->count)                                                                       \
            qsort_r((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare,           \
                    (void *)(context));                                                            \
    } while (0)

#define vector_free(vector)                                                                        \
    do {                                                                                           \
        free((vector)->items);                                                                     \
        memset(vector, 0, sizeof(*(vector)));                                                      \
    } while (0)

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
