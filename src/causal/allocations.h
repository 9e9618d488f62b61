/* For --allocations: charges a sample inside the allocator to the line that allocated the block.
 *
 * In malloc that line is on the stack. In free it is not, so some blocks are followed from one to
 * the other. A sample in the free of any other block goes to the line of a followed block that was
 * lately freed by the same callers. */
#pragma once

#include "causal/lines.h"

enum allocator_call { ALLOCATOR_IDLE, ALLOCATOR_ALLOCATING, ALLOCATOR_FREEING };

struct allocator_state {
    volatile uint8_t call;
    volatile causal_line freed_line; /* Of the block being freed, if that was followed. */
    uint32_t until_followed;
    uint64_t random;
};

extern __thread struct allocator_state allocator_state __attribute__((tls_model("initial-exec")));

/* An entry has a block's address in its high bits and the line in its low ones. Neighbours in the
 * heap get neighbouring entries. */
enum { ALLOCATIONS_SLOTS = 1 << 16, ALLOCATIONS_LINE_BITS = 16 };
extern uint64_t allocations_followed[ALLOCATIONS_SLOTS] __attribute__((visibility("hidden")));

/* Blocks this large are all followed: they are few, and each may cost a system call. */
enum { ALLOCATIONS_LARGE = 64 << 10 };

static inline uint64_t *allocations_slot(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    return &allocations_followed[((address >> 4) + (address >> 20) * 0x9e5) % ALLOCATIONS_SLOTS];
}

void allocations_follow(const void *block, size_t size);
causal_line allocations_end_following(uint64_t *slot);

static inline void allocations_note_block(const void *block, size_t size)
{
    if (__builtin_expect(allocator_state.until_followed-- == 0 || size >= ALLOCATIONS_LARGE, 0))
        allocations_follow(block, size);
}

/* The block's line if it was followed. Call it before the block goes back to the allocator. */
static inline causal_line allocations_note_free(const void *block)
{
    uint64_t *slot = allocations_slot(block);
    /* The lowest bit of the address tells large blocks. */
    uint64_t address = __atomic_load_n(slot, __ATOMIC_RELAXED) >> ALLOCATIONS_LINE_BITS;
    if (__builtin_expect((address | 1) != ((uintptr_t)block | 1) || !block, 1))
        return CAUSAL_NO_LINE;
    return allocations_end_following(slot);
}

/* As lines_find, for a sample. */
causal_line allocations_sample(struct stack_part interrupted);
