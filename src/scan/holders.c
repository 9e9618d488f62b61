#include "scan/holders.h"

#include <string.h>

static uint32_t site_of(const struct holders *holders, uint32_t id)
{
    return holders->site_of ? holders->site_of(holders->context, id) : 0;
}

static bool are_alike(const void *context, uint32_t a, uint32_t b)
{
    const struct holders *holders = context;
    const struct block_index *blocks = &holders->scan->blocks;
    if (block_index_size(blocks, a) != block_index_size(blocks, b))
        return false;
    uint32_t first = site_of(holders, a), second = site_of(holders, b);
    return !first || !second || first == second;
}

static struct ascent climb_to_root(struct holders *holders, uint32_t id)
{
    holders->to_root.scan = holders->scan;
    return ancestry_climb(&holders->to_root, id);
}

uint32_t holders_root_of(struct holders *holders, uint32_t id, uint32_t *depth)
{
    const struct ascent ascent = climb_to_root(holders, id);
    const uint32_t parent = holders->scan->parents[ascent.top];
    *depth = ascent.steps + 1;
    return parent ? parent - holders->scan->blocks.count : 0;
}

/* Describes the run that ends at `*id`, and moves to the block above that run. */
static struct scan_link take_link(struct holders *holders, uint32_t *id)
{
    holders->along_run =
        (struct ancestry){holders->scan, are_alike, holders, holders->along_run.cache};
    const struct ascent run = ancestry_climb(&holders->along_run, *id);
    const struct scan_link link = {block_index_size(&holders->scan->blocks, *id),
                                   site_of(holders, *id), run.steps + 1};
    *id = ancestry_parent(holders->scan, run.top);
    return link;
}

/* Python's objects nest deeply, and what the user must know is the list, dict or set around them:
 * the nearest large block above `id`. Returns 0 if there is none. */
static uint32_t python_container_of(struct holders *holders, uint32_t id)
{
    enum { MOST_STEPS = 64, SMALLEST_CONTAINER = 4096 };
    for (int step = 0; id && step < MOST_STEPS && holders->scan->python.minor; step++) {
        take_link(holders, &id);
        if (id && block_index_size(&holders->scan->blocks, id) >= SMALLEST_CONTAINER)
            return id;
    }
    return 0;
}

unsigned holders_chain(struct holders *holders, uint32_t id, struct scan_link links[SCAN_LINKS])
{
    uint32_t container = python_container_of(holders, id), top = climb_to_root(holders, id).top;
    unsigned first = SCAN_LINKS;
    while (id && first > 0) {
        if (id == container && first > 2)
            container = 0;
        links[--first] = take_link(holders, &id);
    }
    if (id && container && container != top) {
        links[2] = take_link(holders, &container);
        links[3] = (struct scan_link){0};
    }
    if (id) {
        links[0] = take_link(holders, &top);
        links[1] = (struct scan_link){0};
    }
    memmove(links, links + first, (SCAN_LINKS - first) * sizeof *links);
    return SCAN_LINKS - first;
}
