/* What every allocating and freeing hook is made of. A hook's fast path is a test and a jump to the
 * real function. Its slow path is a function of its own, so that the fast one needs no frame. */
#pragma once

#include "shim/heap/sampler.h"
#include "shim/loader/next.h"
#include "shim/recording/lifecycle.h"
#include "shim/recording/recorder.h"

#define SLOW_PATH static __attribute__((noinline))

struct allocation {
    size_t size;
    uint64_t interval; /* under which it is sampled, or 0 */
    bool is_tracked;   /* false when not recording, and for the shim's own */
};

/* The form in which thread_self.last_block holds a block. */
static inline uintptr_t allocation_hash_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15UL;
}

/* While nothing is recorded, as under a CPU profile alone, sampler_skip always says no, so that
 * HeapProfilerStart holds for every thread at once. If this says yes, nothing more is to be done.
 */
static inline bool allocation_skip_if_idle(size_t size)
{
    if (!lifecycle_is_idle() || next.ignore_leak)
        return false;
    sampler_undo(size);
    return true;
}

/* Call it when sampler_skip has said no, and before the real allocation. */
struct allocation allocation_begin(size_t size);

/* Call it with the real allocation's result. If an exception skips it, nothing is lost.
 * `origin` is the slow path's __builtin_frame_address(0). */
void allocation_end(const struct allocation *allocation, const void *block, enum record_kind kind,
                    const void *origin);

/* Call it when blocks_is_likely_sampled has said yes, and before the real free. */
void allocation_release(const void *block, enum record_kind kind);

/* The same before a realloc. Returns whether to call recorder_settle afterwards. */
bool allocation_detach(const void *block, struct detached_sample *out);

/* A hook's `linkage` is static, or HOOK (hooks/startup.h) if it is exported and so may be the first
 * to run. */
#define PROLOGUE_OF_static

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */

/* Defines `name`, which gets `size` bytes by calling `real` with its own arguments. */
#define ALLOCATING_HOOK(linkage, name, real, parameters, arguments, size)                          \
    SLOW_PATH void *name##_slowly parameters                                                       \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        if (allocation_skip_if_idle(size))                                                         \
            return real arguments;                                                                 \
        struct allocation allocation = allocation_begin(size);                                     \
        void *block = real arguments;                                                              \
        allocation_end(&allocation, block, RECORD_MALLOC, __builtin_frame_address(0));             \
        return block;                                                                              \
    }                                                                                              \
    linkage void *name parameters                                                                  \
    {                                                                                              \
        return sampler_skip(size) ? real arguments : name##_slowly arguments;                      \
    }

/* Defines `name`, which like posix_memalign stores a block of `size` in `*out` and returns 0. */
#define STORING_HOOK(linkage, name, real, parameters, arguments)                                   \
    SLOW_PATH int name##_slowly parameters                                                         \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        struct allocation allocation = allocation_begin(size);                                     \
        int error = real arguments;                                                                \
        allocation_end(&allocation, error ? NULL : *out, RECORD_MALLOC,                            \
                       __builtin_frame_address(0));                                                \
        return error;                                                                              \
    }                                                                                              \
    linkage int name parameters                                                                    \
    {                                                                                              \
        return sampler_skip(size) ? real arguments : name##_slowly arguments;                      \
    }

/* Defines `name`, which frees its parameter `block` by calling `real` with its own arguments. */
#define FREEING_HOOK(linkage, name, real, parameters, arguments)                                   \
    SLOW_PATH void name##_slowly parameters                                                        \
    {                                                                                              \
        allocation_release(block, RECORD_MALLOC);                                                  \
        real arguments;                                                                            \
    }                                                                                              \
    linkage void name parameters                                                                   \
    {                                                                                              \
        if (blocks_is_likely_sampled(block))                                                       \
            name##_slowly arguments;                                                               \
        else                                                                                       \
            real arguments;                                                                        \
    }

/* Defines `name`, which gives `block` a new `size`. Its old sample ends if `was_freed`, an
 * expression of `result`, holds; the new size is sampled afresh. */
#define RESIZING_HOOK(linkage, name, real, parameters, arguments, size, was_freed)                 \
    SLOW_PATH void *name##_slowly parameters                                                       \
    {                                                                                              \
        struct detached_sample old;                                                                \
        PROLOGUE_OF_##linkage;                                                                     \
        if (!blocks_may_be_sampled(block) && allocation_skip_if_idle(size))                        \
            return real arguments;                                                                 \
        struct allocation allocation = allocation_begin(size);                                     \
        bool had_sample = allocation_detach(block, &old);                                          \
        void *result = real arguments;                                                             \
        if (had_sample)                                                                            \
            recorder_settle(&old, was_freed);                                                      \
        allocation_end(&allocation, result, RECORD_MALLOC, __builtin_frame_address(0));            \
        return result;                                                                             \
    }                                                                                              \
    linkage void *name parameters                                                                  \
    {                                                                                              \
        return sampler_skip(size) && !blocks_is_likely_sampled(block) ? real arguments             \
                                                                      : name##_slowly arguments;   \
    }

/* Defines `name`, of which only the `result` tells whether it has `made` a block, and of what
 * `size`. If so, that takes the place of the `old` one, which may be NULL. */
#define REPORTING_HOOK(linkage, name, real, parameters, arguments, type, old, made, size)          \
    linkage type name parameters                                                                   \
    {                                                                                              \
        struct detached_sample detached;                                                           \
        PROLOGUE_OF_##linkage;                                                                     \
        bool had_sample = allocation_detach(old, &detached);                                       \
        type result = real arguments;                                                              \
        const void *new_block = made;                                                              \
        if (had_sample)                                                                            \
            recorder_settle(&detached, new_block);                                                 \
        if (new_block && !sampler_skip(size)) {                                                    \
            struct allocation allocation = allocation_begin(size);                                 \
            allocation_end(&allocation, new_block, RECORD_MALLOC, __builtin_frame_address(0));     \
        }                                                                                          \
        return result;                                                                             \
    }

/* NOLINTEND(bugprone-macro-parentheses) */
