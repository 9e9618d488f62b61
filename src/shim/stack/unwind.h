/* The calling thread's stack, from the built-in walker or from libunwind. */
#pragma once

#include "shim/stack/frame.h"

/* Call it before the first unwind_begin. Later calls change nothing. Returns the depth in force. */
unsigned unwind_set_depth(unsigned depth);

/* Loads libunwind and uses it from now on. Returns false if it cannot be loaded. */
bool unwind_use_libunwind(void);

/* `origin` is __builtin_frame_address(0) of one of the shim's functions that is still running; the
 * frames below it need not be walked. Returns NULL if there is no memory. Otherwise the stack is
 * the caller's until unwind_end. Call it without the table lock, and with the thread busy. */
const struct unwind_stack *unwind_begin(const void *origin);
/* The same from where a signal struck, always with the built-in walker. It waits for no lock if
 * the thread may not. */
const struct unwind_stack *unwind_begin_interrupted(const ucontext_t *context);
void unwind_end(const struct unwind_stack *stack);

/* For a walk of the caller's own, which must leave `stack` alone and pass it to unwind_end. */
struct workspace *unwind_borrow(void);

/* Room for `*count` words, which is the caller's as long as the stack is. */
uintptr_t *unwind_scratch(const struct unwind_stack *stack, unsigned *count);

/* In a forked child: takes back what the other threads were using. */
void unwind_reset_after_fork(void);
