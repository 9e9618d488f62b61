/* The hooks that patches lead to. One serves every entry point of its kind, in every allocator. */
#pragma once

#include "common/patch_plan.h"
#include "shim/reach/tracking.h"

/* Fills in the hook of each kind that is still to be had. */
void patched_calls_offer(uintptr_t hooks[PATCH_KINDS]);

/* Call it before the patch is written. */
void patched_calls_connect(struct patch *patch, const struct plan_allocator *allocator,
                           struct sizer *sizer);

/* Once the patched code has been unloaded. */
void patched_calls_disconnect(const struct patch *patch);
