/* A hash map from any 64-bit key to a 64-bit value. A zeroed map is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_slot *slots;
    size_t count, capacity;
    bool has_zero; /* Key 0 marks a free slot, so its value is kept apart. */
    uint64_t zero_value;
};

/* The key's value, added as 0 if it is new. The pointer lasts until the next addition. */
uint64_t *map_at(struct map *map, uint64_t key);

/* The key's value, or 0 if it is absent. */
uint64_t map_get(const struct map *map, uint64_t key);

void map_free(struct map *map);

static inline uint64_t map_hash(uint64_t key)
{
    key *= 0x9e3779b97f4a7c15;
    key ^= key >> 32;
    key *= 0xd6e8feb86659fd93;
    return key ^ key >> 32;
}
