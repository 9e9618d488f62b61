/* The frames on all threads' stacks. */
#pragma once

#include "inspect/heap_view.h"
#include "types/locals.h"
#include "util/vector.h"

NAMED_VECTOR(stack_frames, struct locals_frame);

/* Appends them from the highest address down. That puts callers before their callees, and the first
 * thread before those that it started. */
void stacks_unwind(struct heap_view *view, struct stack_frames *frames);
