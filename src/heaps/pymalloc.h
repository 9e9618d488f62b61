/* CPython's pools of small objects. */
#pragma once

#include "heaps/heap.h"
#include "target/window.h"

/* Visits the objects in the pools that lie in `span`, and the rest of it as other memory. A pool
 * that is changing, or in any doubt, is other memory too. */
void pymalloc_walk(struct window *window, size_t pool_size, struct span span,
                   const struct heap_visitor *visitor);
