/* Gives each block a type and a path, by following pointers from the roots.
 *
 * A block belongs to the first pointer that reaches it. The surer kinds of pointer are followed
 * first, and each kind breadth first. Any word may be a pointer, unless a sure type says that it is
 * not in use: so the walk also reaches fewer blocks than the scan, which knows no types. */
#pragma once

#include "inspect/walk_object.h"

void walk_start(struct walk *walk, struct heap_view *view);
void walk_free(struct walk *walk);

/* Takes a block that no pointer led to. With `needs_type`, only if it has a type with pointers. */
void walk_add_block(struct walk *walk, const struct block_cursor *block, uint32_t node,
                    bool needs_type);

/* Follows the pointers up to that rank, until none is left. */
void walk_drain(struct walk *walk, enum walk_rank last);
