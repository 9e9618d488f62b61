/* Looks among the program's records for the only one that a block can be. */
#pragma once

#include "inspect/heap_view.h"

/* Set `view`, and zero the rest. */
struct guesser {
    struct heap_view *view;
    struct map answers;
    bool is_sorted;
};

/* The record of that size with `part` at `offset`, as container_of finds it; or NULL. */
struct type *guess_container(struct guesser *guesser, const struct type *part, uint64_t offset,
                             uint64_t size);

/* The record whose pointers best explain the block's, if there are enough of them; or NULL. */
struct type *guess_layout(struct guesser *guesser, struct span block);
