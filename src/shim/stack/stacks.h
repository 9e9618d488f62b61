/* The tree of stacks: sites share the frames that they have in common, from the root up.
 * Nodes never change, so they can be read without the table lock that adding needs. */
#pragma once

#include "shim/stack/unwind.h"

/* Adds the frames, root first, and gives the leaf's id, which is 0 if all are hidden.
 * Returns false if there is no memory. */
bool stacks_add(const struct unwind_frame *frames, unsigned count, uint32_t *leaf);

uint32_t stacks_node_count(void);
const struct record_node *stacks_node(uint32_t id);
uint64_t stacks_bytes_used(void);
void stacks_repair(void);
void stacks_release(void);
