/* The tree of paths that blocks are put down to. A node stands for all that is reached by the same
 * fields from the same variable and has the same type. A recursive structure is one node. */
#pragma once

#include "common/scan_record.h"
#include "types/type.h"

enum path_fate { PATH_HELD, PATH_LOST, PATH_PROBABLY_LOST, PATH_UNJUDGED };

struct path_node {
    uint32_t parent; /* 0 for a root. Parents come before their children. */
    uint16_t depth;
    uint8_t fate;
    bool is_guess;
    uint8_t kind;            /* Of a root that holds blocks: an enum scan_root. */
    const char *label;       /* A root's name, or the fields from the parent; NULL if unknown. */
    const char *place;       /* Of a root, as in "a local of main"; NULL if it is no variable. */
    const char *variable;    /* Of a root: its name without an offset. */
    const char *path;        /* Once it has been asked for. */
    const struct type *type; /* Of its blocks; NULL for a root, or an array within its parent. */
    uint64_t blocks, bytes;
    uint64_t objects;  /* An array counts its elements. */
    uintptr_t example; /* One of its blocks. */
    uint64_t links;    /* Its blocks that were reached from another of its own. */
    uint32_t sharer;   /* The largest node of its type under another root that points into it. */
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

/* A root that holds blocks. */
uint32_t path_tree_holder(struct path_tree *tree, enum scan_root kind, const char *name,
                          const char *place);
uint32_t path_tree_root_of(const struct path_tree *tree, uint32_t node);

/* Notes that a block of `from` points to one that is already put down to `to`. Where two roots
 * lead into one list or tree, their walks meet like that. */
void path_tree_meet(struct path_tree *tree, uint32_t from, uint32_t to);

/* The way to a node as a programmer would write it; and the same without a last "[]". Interned. */
const char *path_tree_path(struct path_tree *tree, uint32_t node);
const char *path_tree_container(struct path_tree *tree, uint32_t node);

void path_tree_free(struct path_tree *tree);
