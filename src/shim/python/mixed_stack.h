/* Puts a thread's Python frames in their places in its native stack. Such a frame's
 * address is RECORD_SCRIPT_FRAME plus its id (script_names.h). An interpreter must be loaded. */
#pragma once

#include "shim/stack/frame.h"

/* Whether the interpreter is on the stack, or may be on the part that is missing. */
bool mixed_stack_has_interpreter(const struct unwind_stack *native);

/* A hash of all that mixed_stack_of would put together, at a fraction of its cost. */
uint64_t mixed_stack_key(const struct unwind_stack *native, unsigned depth);

/* Returns `native` if there are no Python frames, and else a stack with up to `depth` of them. It
 * needs the table lock, and the result lasts as long.
 *
 * One Python stack has many ways through the interpreter. If the table of sites `is_crowded`, those
 * native frames that the views fold away are left out. */
const struct unwind_stack *mixed_stack_of(const struct unwind_stack *native, unsigned depth,
                                          bool is_crowded);

/* For a signal handler, or for the stack of `sleeper` unless that is NULL. It takes no lock and
 * cannot fault. Stores the addresses of both kinds of frame, leaf first, and returns how many; or 0
 * if there are no Python frames. */
unsigned mixed_stack_addresses(const struct unwind_stack *native, struct sleeper *sleeper,
                               uintptr_t *out, unsigned capacity);
