/* What the name of a frame's function, file or module says about it. */
#pragma once

#include "profile/profile.h"

/* An allocator, a standard library, or a well-known wrapper of malloc. Never the culprit. */
bool frame_names_library(const struct frame *frame);

/* Node itself, with compiled code that has no name; and a script that it runs. */
bool frame_names_script_runtime(const struct frame *frame);
bool frame_names_script(const struct frame *frame);

/* Bits for the words in a function's name. They suggest, and prove nothing. */
enum {
    HINT_ALLOCATES = 1,   /* buffer_alloc, checkedMalloc */
    HINT_CONSTRUCTS = 2,  /* node_new, Node::Node */
    HINT_MAKES = 4,       /* make_node, copyString; also said of much else */
    HINT_HOLDS = 8,       /* list_push, Buffer::grow */
    HINT_COPIES_TEXT = 16 /* strdup, asprintf: the size comes from data, not from the caller */
};
unsigned frame_names_hints(const char *function);
