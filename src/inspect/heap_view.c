#include "inspect/heap_view.h"

void heap_view_start(struct heap_view *view, struct program *program, struct scan *scan,
                     struct peek *peek)
{
    const struct block_index *blocks = &scan->blocks;
    *view = (struct heap_view){program, scan, peek,
                               .nodes = memory_zeroed(blocks->count + 1, sizeof(uint32_t))};
    if (blocks->count)
        view->bounds = (struct span){block_index_span(blocks, 1).start,
                                     block_index_span(blocks, blocks->count).end};
}

void heap_view_free(struct heap_view *view)
{
    path_tree_free(&view->paths);
    free(view->nodes);
}
