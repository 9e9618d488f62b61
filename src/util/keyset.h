/* Numbers distinct byte strings 0, 1, 2... in order of arrival. With a vector beside it, it is a
 * map from any key to any value. Keys are compared as bytes, so a struct must have no padding.
 * A zeroed set is empty. */
#pragma once

#include <stdint.h>

#include "util/arena.h"

struct key {
    const void *bytes; /* Never moves, is aligned to 8, and is followed by a zero byte. */
    size_t size;
};

struct keyset {
    VECTOR(struct key) keys;
    struct keyset_slot *slots;
    size_t capacity;
    struct arena arena;
};

/* The key's number. A new key is copied, and gets the number that `keys.count` had before. */
uint32_t keyset_add(struct keyset *set, const void *bytes, size_t size);

void keyset_free(struct keyset *set);
