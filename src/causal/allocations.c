#include "causal/allocations.h"

#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/stack/unwind.h"

enum {
    MEAN_GAP = 512, /* Allocations between followed blocks. */
    CALLERS = 4,    /* Enough to see past `operator delete` and a wrapper. */
    FREERS = 4096,
    LINES_KEPT = 32,
    /* Stands for a block that was followed and has no line. The tool never gives it out. */
    FOREIGN = CAUSAL_MAX_LINES,
};

__thread struct allocator_state allocator_state __attribute__((tls_model("initial-exec")));
uint64_t allocations_followed[ALLOCATIONS_SLOTS];

/* The lines of the small blocks that one chain of callers has lately freed. Threads that race here
 * can misplace a few samples, and no more. */
static struct freer {
    uint64_t key;
    uint32_t count;
    causal_line lines[LINES_KEPT];
} freers[FREERS];

static uint32_t random_below(uint32_t limit)
{
    allocator_state.random = key_mix(allocator_state.random + 1, (uintptr_t)&allocator_state);
    return (uint32_t)((allocator_state.random >> 32) * limit >> 32);
}

/* Of the frames just outside the hook. */
static uint64_t key_of_callers(struct stack_part part)
{
    while (part.count && !lines_is_own_frame(&part.frames[part.count - 1]))
        part.count--;
    while (part.count && lines_is_own_frame(&part.frames[part.count - 1]))
        part.count--;
    uint64_t key = UNWIND_ROOT_KEY;
    for (int i = 0; i < CALLERS && part.count; i++)
        key = unwind_extend_key(key, &part.frames[--part.count]);
    return key;
}

static struct freer *freer_of(uint64_t key)
{
    return &freers[(key >> 32) % FREERS];
}

void allocations_follow(const void *block, size_t size)
{
    if (allocator_state.until_followed > 2 * MEAN_GAP)
        allocator_state.until_followed = random_below(2 * MEAN_GAP);
    if (!block || thread_enter())
        return;
    const struct unwind_stack *stack = unwind_begin(__builtin_frame_address(0));
    if (stack) {
        causal_line line = lines_find((struct stack_part){stack->frames, stack->count}, false);
        unwind_end(stack);
        uint64_t address = (uintptr_t)block | (size >= ALLOCATIONS_LARGE);
        __atomic_store_n(allocations_slot(block),
                         address << ALLOCATIONS_LINE_BITS | (line ?: FOREIGN), __ATOMIC_RELAXED);
    }
    thread_leave(false);
}

causal_line allocations_end_following(uint64_t *slot)
{
    uint64_t entry = __atomic_exchange_n(slot, 0, __ATOMIC_RELAXED);
    causal_line line = (causal_line)entry;
    bool is_large = entry >> ALLOCATIONS_LINE_BITS & 1;
    if (is_large || thread_enter())
        return line;
    const struct unwind_stack *stack = unwind_begin(__builtin_frame_address(0));
    if (stack) {
        uint64_t key = key_of_callers((struct stack_part){stack->frames, stack->count});
        unwind_end(stack);
        struct freer *freer = freer_of(key);
        if (freer->key != key)
            *freer = (struct freer){.key = key};
        freer->lines[freer->count++ % LINES_KEPT] = line;
    }
    thread_leave(false);
    return line;
}

static causal_line line_being_freed(struct stack_part interrupted)
{
    if (allocator_state.freed_line)
        return allocator_state.freed_line;
    uint64_t key = key_of_callers(interrupted);
    const struct freer *freer = freer_of(key);
    uint32_t count = freer->key == key ? freer->count : 0;
    return count ? freer->lines[random_below(count < LINES_KEPT ? count : LINES_KEPT)] : FOREIGN;
}

/* An allocator's own operators new and delete do not pass through the hooks. */
static bool is_in_allocator_library(struct stack_part part)
{
    for (unsigned i = 0; i < part.count; i++)
        if (next_is_allocator_code(part.frames[i].pc - 1))
            return true;
    return false;
}

causal_line allocations_sample(struct stack_part interrupted)
{
    /* The hooks' own time is no gain to promise. */
    bool is_in_hook =
        !interrupted.count || lines_is_own_frame(&interrupted.frames[interrupted.count - 1]);
    causal_line line = FOREIGN;
    if (!is_in_hook && allocator_state.call == ALLOCATOR_FREEING)
        line = line_being_freed(interrupted);
    else if (!is_in_hook && (allocator_state.call || is_in_allocator_library(interrupted)))
        return lines_find(interrupted, true);
    line = line == FOREIGN ? CAUSAL_NO_LINE : line;
    lines_count(line);
    return line;
}
