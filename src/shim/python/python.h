/* Support for CPython: finds the interpreter whenever it comes, and keeps its allocators wrapped
 * while memory is recorded. docs/internals/methods.md says how. */
#pragma once

#include "shim/python/interpreter.h"
#include "shim/stack/frame.h"

/* Starts or ends the support in a recording of memory, in which HEAP_PROFILE_PYTHON may forbid it.
 * Any thread may call it, with or without the GIL, but with none of the shim's locks. */
void python_set_active(bool is_active);

/* True from when an interpreter is found until it has chosen its allocators and its free lists are
 * closed. Meanwhile the sampler should call python_poll often. */
extern bool python_is_starting __attribute__((visibility("hidden")));
void python_poll(void);

/* Once modules_have_python, call it with each sample's stack, with the thread busy and without the
 * table lock. That is how an interpreter from dlopen is found. */
void python_notice(const struct unwind_stack *stack);

extern bool python_is_on __attribute__((visibility("hidden")));

/* Whether samples should get Python's frames. */
static inline bool python_has_frames(void)
{
    return interpreter_is_loaded() && __atomic_load_n(&python_is_on, __ATOMIC_RELAXED);
}

/* Whether the program is Python itself, rather than one that embeds it, and has begun to finalize.
 */
bool python_is_ending(void);

/* Whether a mapping that `caller` makes is one of Python's arenas, whose blocks are recorded one by
 * one. */
bool python_is_arena(uintptr_t caller, size_t size);

/* Call it before memory is unmapped. It may take the table lock. */
void python_before_unmapping(void);

void python_reset_after_fork(void);
