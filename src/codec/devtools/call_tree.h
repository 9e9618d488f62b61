/* A profile as a tree of functions, for the formats that store one. */
#pragma once

#include "profile/profile.h"

struct call_node {
    uint32_t function;                          /* An index into `functions`; the root has none. */
    uint32_t parent, first_child, next_sibling; /* 0 for none, since node 0 is the root. */
    int64_t self;
};

struct call_tree {
    VECTOR(struct call_node) nodes;
    struct frame_list functions; /* Each with the lowest line seen in it. */
    uint32_t *node_of_sample;    /* 0 for a sample that is left out. */
};

/* Leaves out call paths whose sum is 0, unless the profile is timed. Fails if a sum is negative,
 * which no viewer of trees accepts. Free the tree either way. */
struct error *call_tree_build(struct call_tree *tree, const struct profile *profile, size_t type);

/* NULL for the root. */
const struct frame *call_tree_frame(const struct call_tree *tree, uint32_t node);

void call_tree_free(struct call_tree *tree);
