/* The tree of paths that blocks are put down to. A node stands for all that is reached by the same
 * fields from the same variable and has the same type. A recursive structure is one node. */
#pragma once

#include "types/type.h"

enum path_fate { PATH_HELD, PATH_LOST, PATH_PROBABLY_LOST, PATH_UNJUDGED };

struct path_node {
    uint32_t parent; /* 0 for a root. Parents come before their children. */
    uint16_t depth;
    uint8_t fate;
    bool is_guess;
    bool is_local;     /* A root on a stack, which may be in scope before or after its life. */
    const char *label; /* A root's name, or the fields from the parent; NULL if unknown. */
    const char *place; /* Of a root, as in "a local of main". */
    const struct type *type; /* Of its blocks; NULL for a root, or an array within its parent. */
    uint64_t blocks, bytes;
    uint64_t objects;  /* An array counts its elements. */
    uintptr_t example; /* One of its blocks. */
};

/* Zeroed, it is empty. */
struct path_tree {
    VECTOR(struct path_node) nodes; /* The first is unused. */
    struct map known;
};

/* The strings are interned. */
uint32_t path_tree_root(struct path_tree *tree, const char *name, const char *place,
                        enum path_fate fate);
uint32_t path_tree_child(struct path_tree *tree, uint32_t parent, const char *label,
                         const struct type *type, bool is_guess);

/* What a node adds to its parent's path, as a programmer would write it. Interned. */
const char *path_tree_step(const struct path_tree *tree, uint32_t node, const char *parents_path);

void path_tree_free(struct path_tree *tree);
