#include "shim/stack/stacks.h"

#include "shim/base/tuning.h"

struct node {
    uint64_t key; /* of the frames from the root to here */
    struct record_node record;
};

POOL_DEFINE(nodes, struct node, 12, 1U << 26);
static struct key_index node_index;

INLINING bool stacks_add(const struct unwind_frame *frames, unsigned count, uint32_t *leaf)
{
    /* A new stack differs from an old one mostly near the leaf, so search from there. */
    unsigned known = count;
    *leaf = 0;
    while (known && !(*leaf = key_index_find(&node_index, &nodes, frames[known - 1].key)))
        known--;
    for (const struct unwind_frame *frame = frames + known; frame < frames + count; frame++) {
        if (frame->rule.is_hidden)
            continue;
        struct node *node = key_index_prepare(&node_index, &nodes);
        if (!node)
            return false;
        *node = (struct node){frame->key, {frame->pc, *leaf, frame->rule.module}};
        *leaf = key_index_commit(&node_index, &nodes);
    }
    return true;
}

uint32_t stacks_node_count(void)
{
    return pool_count(&nodes);
}

const struct record_node *stacks_node(uint32_t id)
{
    return &((const struct node *)pool_at(&nodes, id))->record;
}

uint64_t stacks_bytes_used(void)
{
    return (uint64_t)*nodes.count * (sizeof(struct node) + KEY_INDEX_BYTES_PER_ITEM);
}

void stacks_repair(void)
{
    key_index_repair(&node_index, &nodes);
}

void stacks_release(void)
{
    key_index_release(&node_index, &nodes);
}
