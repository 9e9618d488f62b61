/* Sets of block ids, at a bit for each. */
#pragma once

#include "target/scratch.h"

static inline uint64_t *bits_new(struct scratch *scratch, size_t count)
{
    return scratch_get(scratch, (count / 64 + 1) * sizeof(uint64_t));
}

static inline bool bits_has(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void bits_add(uint64_t *bits, size_t index)
{
    bits[index / 64] |= 1UL << index % 64;
}

enum { ID_QUEUE_LEVELS = 6 };

/* A set that gives up its lowest id quickly however sparse it is, and never grows. Each level has a
 * bit for each word of the one below that is not 0. */
struct id_queue {
    uint64_t *levels[ID_QUEUE_LEVELS];
    int top;
};

static inline void id_queue_start(struct id_queue *queue, struct scratch *scratch, size_t highest)
{
    for (queue->top = 0; queue->levels[queue->top] = bits_new(scratch, highest), highest /= 64;)
        queue->top++;
}

static inline void id_queue_add(struct id_queue *queue, size_t id)
{
    for (int level = 0; level <= queue->top; level++, id /= 64) {
        bool was_empty = !queue->levels[level][id / 64];
        bits_add(queue->levels[level], id);
        if (!was_empty)
            return;
    }
}

static inline bool id_queue_is_empty(const struct id_queue *queue)
{
    return !*queue->levels[queue->top];
}

/* 0 if it is empty. */
static inline uint32_t id_queue_take(struct id_queue *queue)
{
    if (id_queue_is_empty(queue))
        return 0;
    size_t id = 0;
    for (int level = queue->top; level >= 0; level--)
        id = id * 64 + (size_t)__builtin_ctzl(queue->levels[level][id]);
    size_t index = id;
    for (int level = 0; level <= queue->top; level++, index /= 64)
        if (queue->levels[level][index / 64] &= ~(1UL << index % 64))
            break;
    return (uint32_t)id;
}
