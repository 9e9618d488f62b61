/* Decides which allocations to sample, and what each sample stands for. All of its state is the
 * calling thread's. docs/internals/sampling.md has the mathematics. */
#pragma once

#include "shim/base/thread.h"
#include "shim/heap/blocks.h"

/* The whole cost of an unsampled allocation: subtracts size + 1, so that empty blocks are sampled
 * too, and returns true if the countdown covered it. Otherwise call sampler_undo. */
static inline __attribute__((always_inline)) bool sampler_skip(size_t size)
{
#ifdef __x86_64__
    bool borrowed;
    __asm__ volatile("stc\n\tsbbq %2, %0"
                     : "+m"(thread_self.bytes_until_slow_path), "=@ccc"(borrowed)
                     : "r"(size));
    return __builtin_expect(!borrowed, 1);
#else
    uint64_t before = thread_self.bytes_until_slow_path;
    thread_self.bytes_until_slow_path = before + ~size;
    return __builtin_expect(before > size, 1);
#endif
}

static inline void sampler_undo(size_t size)
{
    thread_self.bytes_until_slow_path += size + 1;
}

/* Every thread's random numbers follow from `seed` and the order in which threads first sample. */
void sampler_seed(uint64_t seed);

/* Returns the interval under which this allocation is sampled, or 0 if it is not. Every allocation
 * takes the slow path from here until sampler_arm. `interval` is the one now in force. */
uint64_t sampler_decide(size_t size, uint64_t interval);

/* Passes over some of the blocks that were sampled under `drawn_under`, so that those left are a
 * sample under `wanted` if that is longer. Returns the interval that then holds, or 0. */
uint64_t sampler_thin(size_t size, uint64_t drawn_under, uint64_t wanted);

/* Opens the fast path until the next sample, but for `checkpoint` bytes at most. */
void sampler_arm(uint64_t interval, uint64_t checkpoint);

/* For a block of `size` that was sampled as one of `sampled_size`. */
struct sample_weight sampler_weigh(size_t size, size_t sampled_size, uint64_t interval);
