/* The registers of a frame further out. */
#pragma once

#include "shim/stack/machine.h"

/* Steps `state`, from machine_capture, out of the shim's frames. If `function` is among the callers
 * in the next module, steps out of that too. Registers that cannot be recovered keep their last
 * values. Needs the dump lock, and not the table lock. */
void callers_leave(struct machine_state *state, uintptr_t function);
