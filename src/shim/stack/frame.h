/* A stack as the unwinders give it. */
#pragma once

#include "shim/base/key_index.h"
#include "shim/stack/rules.h"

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

/* Another thread, whose stack is read while it is blocked. */
struct sleeper {
    uintptr_t descriptor; /* an address within libc's, or 0 */
    uintptr_t state;      /* where a runtime last found its own record of the thread, or 0 */
};

enum { UNWIND_ROOT_KEY = 1 };

/* No other word may become a frame. The first page is never mapped, and the upper half of the
 * addresses is the kernel's, which leaves the top bit to mark scripts' frames. */
static inline bool unwind_may_be_code(uintptr_t address)
{
    return (intptr_t)address >= 4096;
}

static inline uint64_t unwind_key(const struct unwind_stack *stack)
{
    return stack->count ? stack->frames[stack->count - 1].key : UNWIND_ROOT_KEY;
}

static inline uint64_t unwind_extend_key(uint64_t key, const struct unwind_frame *frame)
{
    return key_mix(key, frame->pc ^ (uint64_t)frame->rule.module << 50);
}
