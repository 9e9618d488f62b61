#include "util/keyset.h"

#include "util/map.h"

struct keyset_slot {
    uint32_t hash;
    uint32_t position; /* The key's number plus 1; 0 in a free slot. */
};

static uint32_t hash_bytes(const char *bytes, size_t size)
{
    uint64_t hash = size, word;
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)*bytes++;
    return map_hash(hash ^ word);
}

static void grow(struct keyset *set)
{
    if (set->keys.count >= INT32_MAX)
        memory_exhausted();
    size_t capacity = set->capacity ? 2 * set->capacity : 16;
    struct keyset_slot *slots = memory_zeroed(capacity, sizeof(*slots));
    for (size_t i = 0; i < set->capacity; i++) {
        if (!set->slots[i].position)
            continue;
        size_t at = set->slots[i].hash & (capacity - 1);
        while (slots[at].position)
            at = (at + 1) & (capacity - 1);
        slots[at] = set->slots[i];
    }
    free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
}

uint32_t keyset_add(struct keyset *set, const void *bytes, size_t size)
{
    if (2 * set->keys.count >= set->capacity)
        grow(set);
    uint32_t hash = hash_bytes(bytes, size);
    size_t mask = set->capacity - 1, at = hash & mask;
    for (; set->slots[at].position; at = (at + 1) & mask) {
        if (set->slots[at].hash != hash)
            continue;
        const struct key *key = &set->keys.items[set->slots[at].position - 1];
        if (key->size == size && (!size || memcmp(key->bytes, bytes, size) == 0))
            return set->slots[at].position - 1;
    }
    vector_push(&set->keys, {arena_copy(&set->arena, bytes, size), size});
    set->slots[at] = (struct keyset_slot){hash, set->keys.count};
    return set->keys.count - 1;
}

void keyset_free(struct keyset *set)
{
    free(set->keys.items);
    free(set->slots);
    arena_free(&set->arena);
    *set = (struct keyset){0};
}
