#include "codec/devtools/call_tree.h"

#include "profile/paths.h"
#include "util/map.h"

/* Viewers tell functions apart by line too, so each function must keep a single line. */
static uint32_t *number_functions(struct call_tree *tree, struct frame_list *frames)
{
    frames_mark_overloads(frames);
    struct keyset keys = {0};
    uint32_t *functions = memory_zeroed(frames->count, sizeof(*functions));
    for (size_t i = 0; i < frames->count; i++) {
        struct frame *frame = &frames->items[i];
        frame->function = frame_distinct_name(frame);
        bool has_name = strcmp(frame->function, "(anonymous)") != 0;
        uint64_t key[] = {(uintptr_t)frame->function, (uintptr_t)frame->file,
                          has_name ? 0 : frame->line};
        functions[i] = keyset_add(&keys, key, sizeof(key));
        if (functions[i] == tree->functions.count)
            vector_push(&tree->functions, *frame);
        uint32_t *lowest = &tree->functions.items[functions[i]].line;
        if (frame->line && (!*lowest || frame->line < *lowest))
            *lowest = frame->line;
    }
    keyset_free(&keys);
    return functions;
}

static uint32_t add_path(struct call_tree *tree, struct map *children, const struct path *path,
                         const uint32_t *functions)
{
    uint32_t node = 0;
    for (size_t level = path->depth; level--;) {
        uint32_t function = functions[path->frames[level]];
        uint64_t *child = map_at(children, (uint64_t)node << 32 | function);
        if (!*child) {
            *child = tree->nodes.count;
            vector_push(&tree->nodes, {.function = function, .parent = node});
        }
        node = *child;
    }
    return node;
}

static struct error *link_children(struct call_tree *tree)
{
    for (size_t i = tree->nodes.count; --i;) {
        struct call_node *node = &tree->nodes.items[i];
        node->next_sibling = tree->nodes.items[node->parent].first_child;
        tree->nodes.items[node->parent].first_child = i;
        if (node->self < 0)
            return error_new("this format cannot hold the negative values of a difference; pass "
                             "--only growth or --only shrinkage");
    }
    return NULL;
}

struct error *call_tree_build(struct call_tree *tree, const struct profile *profile, size_t type)
{
    struct paths paths = {0};
    *tree = (struct call_tree){.node_of_sample = paths_add_profile(&paths, profile)};
    uint32_t *functions = number_functions(tree, &paths.frames);
    struct {
        int64_t sum;
        uint32_t node;
    } *ends = memory_zeroed(paths.list.count, sizeof(*ends));
    for (size_t i = 0; i < profile->samples.count; i++)
        ends[tree->node_of_sample[i]].sum += profile->samples.items[i].values[type];

    struct map children = {0};
    vector_extend(&tree->nodes, 1);
    for (size_t i = 0; i < paths.list.count; i++)
        if (ends[i].sum || profile->timed) {
            ends[i].node = add_path(tree, &children, &paths.list.items[i], functions);
            tree->nodes.items[ends[i].node].self += ends[i].sum;
        }
    for (size_t i = 0; i < profile->samples.count; i++)
        tree->node_of_sample[i] = ends[tree->node_of_sample[i]].node;
    map_free(&children);
    free(ends);
    free(functions);
    paths_free(&paths);
    return link_children(tree);
}

const struct frame *call_tree_frame(const struct call_tree *tree, uint32_t node)
{
    return node ? &tree->functions.items[tree->nodes.items[node].function] : NULL;
}

void call_tree_free(struct call_tree *tree)
{
    vector_free(&tree->nodes);
    vector_free(&tree->functions);
    free(tree->node_of_sample);
}
