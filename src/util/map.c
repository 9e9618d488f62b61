#include "util/map.h"

#include <stdlib.h>

#include "util/memory.h"

struct map_slot {
    uint64_t key, value;
};

static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, at = map_hash(key) & mask;
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = memory_zeroed(map->capacity, sizeof(*map->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint64_t *map_at(struct map *map, uint64_t key)
{
    if (!key) {
        map->count += !map->has_zero;
        map->has_zero = true;
        return &map->zero_value;
    }
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_slot *slot = find_slot(map, key);
    map->count += !slot->key;
    slot->key = key;
    return &slot->value;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    if (!key)
        return map->zero_value;
    return map->capacity ? find_slot(map, key)->value : 0;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
