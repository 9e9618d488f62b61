/* What the direct calls in an object tell of its allocators. */
#pragma once

#include "planner/entries.h"

/* Marks each allocator's functions: those that its entry points can reach. Then finds the
 * allocators that the compiler has inlined into other code, and the entry points that are entered
 * past their first instruction. */
void call_graph_study(struct object *object, allocator_list *allocators);
