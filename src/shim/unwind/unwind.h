/* The calling thread's stack, from the built-in walker or from libunwind. */
#pragma once

#include "shim/key_index.h"
#include "shim/unwind/rules.h"

struct unwind_frame {
    uintptr_t pc; /* a return address, or 1 past an interrupted instruction */
    union rule rule;
    uint64_t key; /* hash of the frames from the root to here, but for the hidden ones */

    /* The rest is the walker's, to recognise this part of the stack next time. */
    uintptr_t sp, fp;
    const uintptr_t *pc_slot, *fp_slot; /* where the two were read from */
    uint16_t depth;
    bool needs_fp;
};

struct unwind_stack {
    struct unwind_frame *frames; /* root first */
    unsigned count;
    enum record_cut cut;
};

enum { UNWIND_ROOT_KEY = 1 };

static inline uint64_t unwind_extend_key(uint64_t key, const struct unwind_frame *frame)
{
    return key_mix(key, frame->pc ^ (uint64_t)frame->rule.module << 50);
}

/* Call before the first unwind_begin; later calls change nothing. */
void unwind_set_depth(unsigned depth);
unsigned unwind_depth(void);

/* Loads libunwind and uses it from now on. Returns false if it cannot be loaded. */
bool unwind_use_libunwind(void);

/* `origin` is __builtin_frame_address(0) of one of the shim's functions that is still running; the
 * frames below it need not be walked. Returns NULL if there is no memory. Otherwise the stack is
 * the caller's until unwind_end. Call it without the table lock, and with the thread busy. */
const struct unwind_stack *unwind_begin(const void *origin);
void unwind_end(const struct unwind_stack *stack);

/* In a forked child: takes back what the other threads were using. */
void unwind_reset_after_fork(void);
