/* Memory for one scan, from whatever the caller maps, and given back all at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set the first two members, and zero the rest. */
struct scratch {
    void *(*map)(size_t size); /* zeroed pages, or NULL */
    void (*unmap)(void *address, size_t size);

    struct scratch_chunk *chunks;
    char *next, *end;
    bool has_failed; /* a request was refused, so arrays may lack items */
};

/* Zeroed, or NULL. */
void *scratch_get(struct scratch *scratch, size_t size);
void scratch_release(struct scratch *scratch);

/* A growing array. Zeroed, it is empty. Growing moves its items. */
#define SCRATCH_ARRAY(type)                                                                        \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

bool scratch_grow(struct scratch *scratch, void **items, size_t *capacity, size_t needed,
                  size_t item_size);

/* Whether there is room for `added` more items. */
#define SCRATCH_RESERVE(scratch, array, added)                                                     \
    ((array)->count + (added) <= (array)->capacity ||                                              \
     scratch_grow(scratch, (void **)&(array)->items, &(array)->capacity, (array)->count + (added), \
                  sizeof(__typeof__(*(array)->items))))

#define SCRATCH_PUSH(scratch, array, ...)                                                          \
    do {                                                                                           \
        if (SCRATCH_RESERVE(scratch, array, 1))                                                    \
            (array)->items[(array)->count++] = (__typeof__(*(array)->items))__VA_ARGS__;           \
    } while (0)
