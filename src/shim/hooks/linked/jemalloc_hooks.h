/* jemalloc's experimental.hooks, for a copy that patches cannot cover. They see every call, even
 * one that has been inlined, since they take all calls off the fast path. */
#pragma once

#include "common/patch_plan.h"
#include "shim/reach/tracking.h"

/* Calls the allocator. Returns false if it has no such hooks, as before version 5.2. */
bool jemalloc_hooks_install(const struct plan_allocator *allocator, struct sizer *sizer);
