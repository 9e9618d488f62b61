/* Names a block by what it holds. */
#pragma once

#include "inspect/heap_view.h"

/* Set `view`, and zero the rest. */
struct identifier {
    struct heap_view *view;
    struct map classes, python_types, shapes; /* Each value is a type's address, or 1 for none. */
};

/* A C++ object by its virtual table, laid out; or NULL. */
struct type *identify_class(struct identifier *identifier, struct span block);

/* Where an allocator's blocks cannot be listed: counts the virtual tables in anonymous memory that
 * lies outside the known blocks, as guesses under `root`. */
void identify_count_classes(struct identifier *identifier, uint32_t root);

/* A Python object by its type, or NULL. `*object` gets its address, behind the collector's links.
 */
struct type *identify_python(struct identifier *identifier, struct span block, uintptr_t *object);

/* Whether the block has text at `address`, and nothing of note behind it. */
bool identify_is_text(struct heap_view *view, struct span block, uintptr_t address);

/* Always a name: text, a container's node or an array of pointers, which are guesses, or else the
 * block's size. `address` is where it was pointed to. */
struct type *identify_shape(struct identifier *identifier, struct span block, uintptr_t address,
                            bool *is_guess);

/* Whether a type's name is only a size. */
bool identify_is_nameless(const struct type *type);

void identify_free(struct identifier *identifier);
