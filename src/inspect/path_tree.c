#include "inspect/path_tree.h"

#include "types/containers.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

/* A web of objects has more paths than blocks. What lies beyond these is put down to its parent. */
enum { DEEPEST = 16, MOST_NODES = 1 << 18 };

static uint64_t key_of(uint64_t parent, const void *label, const void *type)
{
    return map_hash(map_hash(parent ^ (uintptr_t)label << 17) + (uintptr_t)type);
}

static uint32_t add_node(struct path_tree *tree, struct path_node node)
{
    if (!tree->nodes.count)
        vector_extend(&tree->nodes, 1);
    vector_push(&tree->nodes, node);
    return tree->nodes.count - 1;
}

uint32_t path_tree_root(struct path_tree *tree, const char *name, const char *place,
                        enum path_fate fate)
{
    uint64_t *known = map_at(&tree->known, key_of(0, name, place));
    if (!*known)
        *known = add_node(tree, (struct path_node){
                                    .fate = fate, .label = name, .place = place, .variable = name});
    return *known;
}

uint32_t path_tree_holder(struct path_tree *tree, enum scan_root kind, const char *name,
                          const char *place)
{
    const uint32_t root = path_tree_root(tree, intern(name), intern_optional(place), PATH_HELD);
    tree->nodes.items[root].kind = kind;
    return root;
}

uint32_t path_tree_root_of(const struct path_tree *tree, uint32_t node)
{
    while (tree->nodes.items[node].parent)
        node = tree->nodes.items[node].parent;
    return node;
}

/* One that is a list or a tree, rather than the elements of some container. */
static bool is_linked(const struct path_node *node)
{
    return node->links > node->blocks / 2;
}

void path_tree_meet(struct path_tree *tree, uint32_t from, uint32_t to)
{
    struct path_node *nodes = tree->nodes.items;
    if (from != to && nodes[from].type == nodes[to].type && is_linked(&nodes[from]) &&
        is_linked(&nodes[to]) && nodes[from].blocks > nodes[nodes[to].sharer].blocks &&
        nodes[from].fate == PATH_HELD &&
        path_tree_root_of(tree, from) != path_tree_root_of(tree, to))
        nodes[to].sharer = from;
}

static uint32_t make_child(struct path_tree *tree, uint32_t parent, const char *label,
                           const struct type *type, bool is_guess)
{
    const struct path_node *nodes = tree->nodes.items, *above = &nodes[parent];
    for (uint32_t at = parent;
         type && (type->slots.count || type->is_array || type->class_step) && at;
         at = nodes[at].parent)
        if (nodes[at].type == type && nodes[at].is_guess == is_guess)
            return at;
    const bool is_full = above->depth >= DEEPEST || tree->nodes.count > MOST_NODES;
    if (is_full && !type)
        return parent;
    /* One unknown step after another says no more than the first. */
    if (above->parent && !above->label && (!label || is_full))
        return path_tree_child(tree, above->parent, NULL, type, is_guess);
    if (is_full && label)
        return path_tree_child(tree, parent, NULL, type, is_guess);
    return add_node(tree, (struct path_node){parent, above->depth + 1, above->fate, is_guess,
                                             .label = label, .type = type});
}

uint32_t path_tree_child(struct path_tree *tree, uint32_t parent, const char *label,
                         const struct type *type, bool is_guess)
{
    const uint64_t key = key_of(2 * (uint64_t)parent + is_guess, label, type);
    uint32_t child = map_get(&tree->known, key);
    if (!child) {
        child = make_child(tree, parent, label, type, is_guess);
        *map_at(&tree->known, key) = child;
    }
    return child;
}

/* What a node adds to its parent's path. */
static const char *step_to(const struct path_tree *tree, uint32_t node, const char *parents_path)
{
    const struct path_node *child = &tree->nodes.items[node];
    const struct path_node *parent = &tree->nodes.items[child->parent];
    if (!child->parent || !child->label)
        return child->label ?: intern("");
    if (parent->type && parent->type->class_step)
        return child->label;
    /* The blocks that lie between were of no known type, so this one's is named. */
    if (!parent->label && parent->type && *child->label)
        return intern_format("->(%s)%s%s", parent->type->name, parent->type->is_array ? "[]" : "",
                             child->label);
    if (parent->type && text_starts_with(parent->type->name, CONTAINERS_BUCKET))
        return child->label;
    if (parent->parent && (!parent->type || parent->type->is_array))
        return intern_format("[]%s", child->label);
    if (parent->type && *child->label == '.' && !text_ends_with(parents_path, "[]"))
        return intern_format("->%s", child->label + 1);
    return child->label;
}

const char *path_tree_path(struct path_tree *tree, uint32_t node)
{
    if (node && !tree->nodes.items[node].path) {
        const char *above = path_tree_path(tree, tree->nodes.items[node].parent);
        tree->nodes.items[node].path = intern_format("%s%s", above, step_to(tree, node, above));
    }
    return node ? tree->nodes.items[node].path : "";
}

const char *path_tree_container(struct path_tree *tree, uint32_t node)
{
    struct cursor name = cursor_of(path_tree_path(tree, node));
    while (cursor_drop_suffix(&name, "[]"))
        ;
    return intern_cursor(name);
}

void path_tree_free(struct path_tree *tree)
{
    vector_free(&tree->nodes);
    map_free(&tree->known);
}
