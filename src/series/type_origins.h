/* Which lines made the blocks of each type, in an inspected process that is also profiled. */
#pragma once

#include "inspect/inspection.h"
#include "series/loader.h"

/* Fills in each type's `origin` from the inspection's `sampled` and the process's stacks. */
struct error *type_origins_name(struct loader *loader, const struct source *source,
                                struct inspection *inspection);
