/* Reads stack words without ever faulting, whatever address a wrong unwind rule gives. */
#pragma once

#include "shim/base/thread.h"

struct stack_view {
    uintptr_t low, high; /* known to be readable */
    /* The walk began on the thread's own stack, which lasts as long as the thread. A coroutine's
     * may be unmapped between samples, so its pages are checked anew each time. */
    bool is_own;
    /* For another thread's stack, which may be unmapped at any moment: STACK_VIEW_COPY_SIZE bytes
     * that hold a copy of `low` to `high`. Otherwise NULL. */
    uintptr_t *copy;
};

/* No system has smaller pages, and checking larger ones more than once does no harm. */
enum { STACK_VIEW_GRANULE = 4096, STACK_VIEW_COPY_SIZE = 8192 };

/* Whether `sp` turns out to be on the thread's own stack, whose known part then reaches it. */
bool stack_view_extend_own(uintptr_t sp);

static inline struct stack_view stack_view_open(uintptr_t sp)
{
    const struct thread_state *self = &thread_self;
    if ((sp >= self->stack_low && sp < self->stack_high) || stack_view_extend_own(sp))
        return (struct stack_view){self->stack_low, self->stack_high, true, NULL};
    uintptr_t page = sp & ~(uintptr_t)(STACK_VIEW_GRANULE - 1);
    return (struct stack_view){page, page + STACK_VIEW_GRANULE, false, NULL};
}

bool stack_view_probe(struct stack_view *view, uintptr_t address);

static inline bool stack_view_read(struct stack_view *view, uintptr_t address, uintptr_t *word)
{
    if (address % sizeof *word ||
        (address - view->low >= view->high - view->low && !stack_view_probe(view, address)))
        return false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): probed */
    *word = view->copy ? view->copy[(address - view->low) / sizeof *word] : *(uintptr_t *)address;
    return true;
}

/* Whether the thread is on its own stack, with `bytes` more to grow into. */
bool stack_view_has_room(uintptr_t bytes);
