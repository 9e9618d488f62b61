#include "shim/base/signal_stack.h"

#include "shim/base/os.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* For a sample, on top of all that a handler of the program's may use. */
enum { SAMPLE_ROOM = 64 << 10 };
/* What stands in for a stack without a limit. */
#define LARGEST_STACK (1UL << 30)
/* Of a limit on the address space, all lent stacks together take at most one part. */
enum { PARTS_OF_LIMIT = 32 };
enum { DESCRIPTOR_WORDS = 224 /* fewer than any glibc's has */, LARGEST_DESCRIPTOR = 64 << 10 };
/* Room for a sample on top of the program's handler. With AVX-512 each frame takes over 3 KiB. */
enum { LEAST_STACK_SIZE = 16 << 10 };

/* SS_AUTODISARM: the kernel takes the stack away while any handler runs, until that returns. */
enum { AUTODISARM = INT32_MIN };

static uint64_t lent_bytes;

/* pthread_getattr_np would allocate. glibc keeps a thread's descriptor at the top of its stack, and
 * in it the stack's start and size, side by side. The main thread's has no such pair. */
static uint64_t size_of_own_stack(void)
{
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    for (int i = 0; i + 1 < DESCRIPTOR_WORDS; i++)
        if (words[i + 1] < words[i] && words[i + 1] >= LEAST_STACK_SIZE &&
            words[i] < (uintptr_t)words &&
            words[i] + words[i + 1] - (uintptr_t)words < LARGEST_DESCRIPTOR)
            return words[i + 1];
    struct rlimit limit = {RLIM_INFINITY, 0};
    OS_CALL(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? LARGEST_STACK : limit.rlim_cur;
}

/* Untouched memory costs nothing, unless the program's address space is limited. */
static bool may_reserve(uint64_t size)
{
    return size <= 4UL * SAMPLE_ROOM || __atomic_load_n(&lent_bytes, __ATOMIC_RELAXED) + size <=
                                            os_memory_limit() / PARTS_OF_LIMIT;
}

static bool make_room(struct signal_stack *own, uint64_t handlers_room)
{
    const uint64_t size = (handlers_room + SAMPLE_ROOM) & -os_page_size();
    if (own->memory && own->size > handlers_room)
        return true;
    char *guard = may_reserve(handlers_room) ? os_reserve(os_page_size() + size, -1) : NULL;
    if (!guard)
        return false;
    OS_CALL(SYS_mprotect, guard, os_page_size(), PROT_NONE);
    signal_stack_free(own);
    own->memory = guard + os_page_size();
    own->size = size;
    __atomic_fetch_add(&lent_bytes, size, __ATOMIC_RELAXED);
    return true;
}

bool signal_stack_give(struct signal_stack *own)
{
    stack_t present = {0};
    if (OS_CALL(SYS_sigaltstack, NULL, &present) != 0)
        return false;
    if (present.ss_size >= LEAST_STACK_SIZE || signal_stack_top(own, (uintptr_t)&present))
        return true;
    if (!make_room(own, present.ss_size ?: size_of_own_stack()))
        return false;
    own->replaced = present.ss_size ? present : (stack_t){.ss_flags = SS_DISABLE};
    /* A handler that expects the thread's own stack may switch to another context, and samples
     * must then keep off its frame. One that expects a signal stack gets the rule it chose. */
    stack_t stack = {own->memory, present.ss_size ? present.ss_flags & AUTODISARM : AUTODISARM,
                     own->size};
    if (OS_CALL(SYS_sigaltstack, &stack, NULL) == 0)
        return true;
    stack.ss_flags = 0; /* emulators lack the flag */
    return OS_CALL(SYS_sigaltstack, &stack, NULL) == 0;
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
    if (!own->memory)
        return;
    os_release(own->memory - os_page_size(), os_page_size() + own->size);
    __atomic_fetch_sub(&lent_bytes, own->size, __ATOMIC_RELAXED);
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
    return start && address - start < stack->size ? start + stack->size : 0;
}
