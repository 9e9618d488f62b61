/* Adds to a walk the pointers of an object, by its type. The rules for the standard containers are
 * here: they say which of a container's elements are in use. */
#pragma once

#include "inspect/walk_queue.h"

/* The object need not be a block. */
void walk_add_object(struct walk *walk, uintptr_t address, struct type *type, uint32_t node);

/* An array that is a whole block, and one that is a field, which gets a node of its own. */
void walk_add_elements(struct walk *walk, struct span span, struct type *element, uint32_t node);
void walk_add_array(struct walk *walk, struct span span, const struct slot *slot, uint32_t node);
