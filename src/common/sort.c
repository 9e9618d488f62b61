#include "common/sort.h"

#include <stdint.h>

static uint64_t *key_at(void *items, size_t item_size, size_t index)
{
    return (uint64_t *)((char *)items + index * item_size);
}

static void swap(void *a, void *b, size_t size)
{
    for (char *left = a, *right = b; size--; left++, right++) {
        char kept = *left;
        *left = *right;
        *right = kept;
    }
}

static void sift_down(void *items, size_t count, size_t item_size, size_t place)
{
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count &&
                 *key_at(items, item_size, child + 1) > *key_at(items, item_size, child);
        if (*key_at(items, item_size, place) >= *key_at(items, item_size, child))
            return;
        swap(key_at(items, item_size, place), key_at(items, item_size, child), item_size);
    }
}

/* A heap sort. */
void sort_by_first_word(void *items, size_t count, size_t item_size)
{
    size_t sorted = 1;
    while (sorted < count &&
           *key_at(items, item_size, sorted - 1) <= *key_at(items, item_size, sorted))
        sorted++;
    if (sorted >= count)
        return;
    for (size_t place = count / 2; place-- > 0;)
        sift_down(items, count, item_size, place);
    while (count-- > 1) {
        swap(items, key_at(items, item_size, count), item_size);
        sift_down(items, count, item_size, 0);
    }
}
