#include "shim/base/signal_stack.h"

#include "shim/base/os.h"

#include <sys/mman.h>

/* The program's handlers run here too, if they ask for a signal stack and have made none. */
enum { STACK_SIZE = 256 << 10 };
/* Room for a sample on top of the program's handler. With AVX-512 each frame takes over 3 KiB. */
enum { LEAST_STACK_SIZE = 16 << 10 };

/* SS_AUTODISARM: the kernel takes the stack away while any handler runs, until that returns. */
enum { AUTODISARM = INT32_MIN };

void signal_stack_give(struct signal_stack *own)
{
    stack_t present = {0};
    if (OS_CALL(SYS_sigaltstack, NULL, &present) != 0 || present.ss_size >= LEAST_STACK_SIZE ||
        signal_stack_top(own, (uintptr_t)&present))
        return;
    if (!own->memory) {
        char *guard = os_reserve(os_page_size() + STACK_SIZE, -1);
        if (!guard)
            return;
        OS_CALL(SYS_mprotect, guard, os_page_size(), PROT_NONE);
        own->memory = guard + os_page_size();
    }
    own->replaced = present.ss_size ? present : (stack_t){.ss_flags = SS_DISABLE};
    /* A handler that expects the thread's own stack may switch to another context, and samples
     * must then keep off its frame. One that expects a signal stack gets the rule it chose. */
    stack_t stack = {own->memory, present.ss_size ? present.ss_flags & AUTODISARM : AUTODISARM,
                     STACK_SIZE};
    if (OS_CALL(SYS_sigaltstack, &stack, NULL) != 0) { /* emulators lack the flag */
        stack.ss_flags = 0;
        OS_CALL(SYS_sigaltstack, &stack, NULL);
    }
}

void signal_stack_take_back(struct signal_stack *own)
{
    stack_t present = {.ss_sp = own->memory};
    OS_CALL(SYS_sigaltstack, NULL, &present);
    /* A stack that the thread does not let go of can be neither used again nor freed. */
    if (own->memory && present.ss_sp == own->memory &&
        OS_CALL(SYS_sigaltstack, &own->replaced, NULL) != 0)
        own->memory = NULL;
}

void signal_stack_free(struct signal_stack *own)
{
    if (own->memory)
        os_release(own->memory - os_page_size(), os_page_size() + STACK_SIZE);
    own->memory = NULL;
}

int signal_stack_set(struct signal_stack *own, int (*set)(const stack_t *, stack_t *),
                     const stack_t *stack, stack_t *old)
{
    if (!own)
        return set(stack, old);
    /* No sample may strike while a small stack is in place. */
    uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    int result = set(stack, old);
    /* A handler that runs on the stack is told the truth. */
    if (result == 0 && old && own->memory && old->ss_sp == own->memory &&
        !(old->ss_flags & SS_ONSTACK))
        *old = own->replaced;
    if (result == 0 && stack)
        signal_stack_give(own);
    os_restore_signals(mask);
    return result;
}

uintptr_t signal_stack_top(const struct signal_stack *stack, uintptr_t address)
{
    uintptr_t start = (uintptr_t)stack->memory;
    return start && address - start < STACK_SIZE ? start + STACK_SIZE : 0;
}
