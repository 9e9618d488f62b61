/* What the words in a function's name suggest that it does. */
#pragma once

enum {
    HINT_IS_ALLOCATOR = 1, /* xmalloc, checked_strdup: named after one of libc's */
    HINT_ALLOCATES = 2,    /* buffer_alloc */
    HINT_CONSTRUCTS = 4,   /* node_new, Node::Node */
    HINT_MAKES = 8,        /* make_node, copyString; also said of much else */
    HINT_HOLDS = 16,       /* list_push, Buffer::grow */
    HINT_COPIES_TEXT = 32, /* strdup, asprintf: the size comes from data, not from the caller */
    HINT_IS_FREE = 64,     /* xfree, g_free: no room in the name for a type */
};

unsigned name_hints_of(const char *function);

/* The interned name of an allocator's counterpart, as xfree is of xmalloc; or NULL. */
const char *name_hints_counterpart(const char *allocator);
