/* pymalloc's pools, for the scan. Each has a header that tells which of its blocks are in use, so
 * no record of small objects need be kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The size and alignment of a pool, or 0 if the scan should take Python's memory for roots. */
size_t pools_size(void);

/* If a pool lies at `start`, and no thread was stopped halfway through changing it, visits each
 * block that is in use and returns true. pools_size() bytes must be readable there. */
bool pools_visit(uintptr_t start, void (*visit)(uintptr_t block, size_t size));
