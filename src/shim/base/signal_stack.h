/* A stack for a thread's samples, since a timer may strike with no room left on the thread's own.
 * It stands in whenever the program has set none that is large enough. The program's SA_ONSTACK
 * handlers then run there too, so it has all the room that they would have had, or else none is
 * lent. Each function is for the thread that the stack belongs to. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct signal_stack {
    char *memory; /* NULL until it is first needed */
    size_t size;
    stack_t replaced; /* what the program believes to be in place */
};

/* Returns whether the thread now has one with room for a sample, be it ours or the program's. A
 * thread without must get no timer. */
bool signal_stack_give(struct signal_stack *own);

/* Puts the program's back, once no sample can come. The memory stays, for another thread or for
 * signal_stack_free. */
void signal_stack_take_back(struct signal_stack *own);
void signal_stack_free(struct signal_stack *own);

/* Makes the program's call of sigaltstack, which is `set`. The program sees only its own stacks,
 * since some unmap the one that they find. `own` is NULL for a thread that was given none. */
int signal_stack_set(struct signal_stack *own, int (*set)(const stack_t *, stack_t *),
                     const stack_t *stack, stack_t *old);

/* The stack's top if it holds `address`, or 0. Any thread may ask. */
uintptr_t signal_stack_top(const struct signal_stack *stack, uintptr_t address);
