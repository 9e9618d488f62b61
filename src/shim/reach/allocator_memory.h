/* The memory that the allocator has taken from the kernel. Its free lists and freed blocks point to
 * blocks that the program may have lost, so it is no root. What is in doubt is left out: that can
 * hide a leak, but makes up none. */
#pragma once

#include "shim/reach/memory_map.h"

/* For start-up. */
void allocator_memory_start(void);

/* Finds the allocator's thread-local variables, which are no roots either. It takes the loader's
 * lock, so it is for the shim's constructor. */
void allocator_memory_find_tls(void);

/* Where those lie in the thread with this thread pointer. It may be empty. */
struct span allocator_memory_tls(uintptr_t thread_pointer);

/* For the hooks, after a range was mapped and before one is unmapped. It takes the table lock. */
void allocator_memory_note(uintptr_t start, uintptr_t end, bool is_allocators);

/* The break has been moved by another than glibc, so its heap is not all its own. */
void allocator_memory_note_foreign_break(void);

/* In the copy. */
void allocator_memory_list(const mappings *map, range_set *out);

/* After a fork that may have interrupted a change. */
void allocator_memory_forget(void);
