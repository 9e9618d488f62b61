/* The stack of another thread that is asleep in the kernel, read without waking it. For one caller
 * at a time. */
#pragma once

#include "common/proc_text.h"
#include "shim/stack/frame.h"

enum blocked_state { BLOCKED_NOT, BLOCKED_HERE, BLOCKED_HIDDEN /* the kernel will not say */ };

/* Asks /proc where the thread stands. */
enum blocked_state blocked_stack_locate(int id, struct proc_text_call *call);

/* Up to `depth` frames, which last until the next call; NULL if there is no memory. If the thread
 * has run meanwhile they are nonsense, but reading them does not fault. */
const struct unwind_stack *blocked_stack_walk(uintptr_t sp, uintptr_t pc, unsigned depth);
