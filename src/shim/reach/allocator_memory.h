/* Notes which memory the allocator has taken from the kernel, and which part of the break the
 * program has taken for itself. The allocator's is no root of a scan. */
#pragma once

#include "shim/base/ranges.h"
#include "shim/reach/guide.h"

/* For start-up. */
void allocator_memory_start(void);

/* Whether the allocator is a library that keeps none of the program's pointers. */
bool allocator_memory_is_known(void);

/* For the hooks. `caller` is the code that asked for the memory, or 0 if it is being given
 * back. These three take the table lock. */
void allocator_memory_note_mapping(struct span span, uintptr_t caller);
void allocator_memory_note_break(struct span span, uintptr_t caller);
/* The lowest of the allocator's mappings that ends above `address`, or an empty span. It is
 * empty too among several allocators, since none may be asked about another's memory. */
struct span allocator_memory_above(uintptr_t address);

const struct pool *allocator_memory_pool(void);

/* After a fork that may have interrupted a change. */
void allocator_memory_forget(void);
