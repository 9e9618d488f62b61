/* Reads stack words without ever faulting, whatever address a wrong unwind rule gives. */
#ifndef SHIM_UNWIND_STACK_VIEW_H
#define SHIM_UNWIND_STACK_VIEW_H

#include <stdbool.h>
#include <stdint.h>

struct stack_view {
    uintptr_t low, high; /* known to be readable */
    /* The walk began on the thread's own stack, which lasts as long as the thread. A coroutine's
     * may be unmapped between samples, so its pages are checked anew each time. */
    bool is_own;
};

struct stack_view stack_view_open(uintptr_t sp);

bool stack_view_probe(struct stack_view *view, uintptr_t address);

static inline bool stack_view_read(struct stack_view *view, uintptr_t address, uintptr_t *word)
{
    if (address % sizeof *word ||
        (address - view->low >= view->high - view->low && !stack_view_probe(view, address)))
        return false;
    *word = *(const uintptr_t *)address; /* NOLINT(clang-analyzer-core.NullDereference): probed */
    return true;
}

/* Whether the thread is on its own stack, with `bytes` more to grow into. */
bool stack_view_has_room(uintptr_t bytes);

#endif
