/* What an allocator would say of itself, worked out from outside. */
#pragma once

#include "heaps/heap.h"

struct footprint {
    uint64_t allocated; /* in blocks */
    uint64_t kept;      /* the allocator's other memory, as far as it is resident */
};

/* The target has just been refreshed, and knows which pages are resident. */
struct footprint footprint_measure(struct target *target, struct heap *heap);

/* It leaves out mappings that can hold no pointers, since one may be a vast reservation. */
uint64_t footprint_resident_bytes(struct target *target, struct span span);
