/* Decides what a block is: of which type, whether one object or an array, and how surely. */
#pragma once

#include "inspect/walk_queue.h"

struct reading {
    struct type *type; /* NULL if it cannot be told. */
    bool is_array, is_guess;
    bool is_exact;  /* Nothing behind the object or the elements is in use. */
    uint64_t start; /* Of the object, in the block. */
    uint64_t count;
};

/* By the type of the pointer that led to the block, if that fits it. */
struct reading reading_as_declared(struct walk *walk, struct span block,
                                   const struct walk_edge *edge);

struct reading reading_from_contents(struct walk *walk, struct span block, bool may_guess);

/* Whether the pointers in the first few of `count` objects are all null or point to mapped memory.
 */
bool reading_is_plausible(const struct walk *walk, uintptr_t address, const struct type *type,
                          uint64_t count);
