/* Joins the blocks that the shim has sampled to the types that the walk has given them. */
#pragma once

#include "inspect/heap_view.h"
#include "inspect/inspection.h"

/* Fills in the inspection's `sampled`. `guide` is the address of the shim's guide. */
void sampled_read(struct heap_view *view, uintptr_t guide, struct inspection *inspection);
