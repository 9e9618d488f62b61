/* The built-in walker. It follows only the stack and frame pointers, by cached rules, and stops as
 * soon as it meets a part of the previous stack that has not changed. */
#pragma once

#include "shim/stack/workspace.h"

/* `origin` is as for unwind_begin. */
void walker_walk(struct workspace *workspace, const void *origin);

/* Walks from the instruction that a signal interrupted. */
void walker_walk_interrupted(struct workspace *workspace, const ucontext_t *context);
