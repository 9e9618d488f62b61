/* Memory for one scan, given back all at once. Nothing is unmapped before that, so the memory map
 * that the scan has read stays true. Needs the dump lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed and aligned to a page, or NULL. */
void *scratch_get(size_t size);

/* Whether any request has failed. An array has then lost items. */
bool scratch_has_failed(void);

void scratch_release(void);

/* A growing array. Zeroed, it is empty. */
#define SCRATCH_ARRAY(type)                                                                        \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

bool scratch_grow(void **items, size_t *capacity, size_t item_size);

#define SCRATCH_PUSH(array, ...)                                                                   \
    do {                                                                                           \
        if ((array)->count < (array)->capacity ||                                                  \
            scratch_grow((void **)&(array)->items, &(array)->capacity, sizeof *(array)->items))    \
            (array)->items[(array)->count++] = (__typeof__(*(array)->items))__VA_ARGS__;           \
    } while (0)
