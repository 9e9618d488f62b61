/* The memory that one walk needs, with either back end. */
#pragma once

#include "shim/stack/frame.h"

struct workspace {
    struct unwind_stack stack;  /* the result; the next walk reuses it as its "memo" */
    struct unwind_frame *fresh; /* frames found by this walk, leaf first */
    unsigned depth, capacity;   /* frames to report; and to hold, hidden ones included */
    uint32_t *in_use;

    uintptr_t memo_top; /* top of the stack that the memo describes, or 0 if there is no memo */
    uint32_t memo_generation;

    struct machine_state states[2];
    struct cfi_frame cfi;
};

/* A workspace for stacks of `depth` frames, or NULL. It is never unmapped. */
struct workspace *workspace_create(unsigned depth);

/* Makes the result from the first `kept` frames of the memo and `found` fresh ones. */
void workspace_assemble(struct workspace *workspace, unsigned kept, unsigned found,
                        enum record_cut cut);
