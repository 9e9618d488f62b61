/* The allocators that are known. Each file begins with the layout that it relies on. */
#pragma once

#include "heaps/native/native_heap.h"

native_finder finders_glibc, finders_jemalloc, finders_mimalloc, finders_tcmalloc;

/* Visits the blocks of a REGION_CHUNKS. Returns where it had to give up, or the region's end. */
uintptr_t finders_walk_chunks(struct native_heap *heap, const struct region *region);
