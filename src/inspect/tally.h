/* Sums up a finished walk by type and by holder. */
#pragma once

#include "inspect/heap_view.h"
#include "inspect/inspection.h"

void tally_paths(struct heap_view *view, const struct inspection_options *options,
                 struct inspection *inspection);
