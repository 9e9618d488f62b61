/* The allocator's functions. They do nothing but pass on, unless allocations are selected. */
#include "causal/allocations.h"
#include "causal/hooks/hook.h"

#include <malloc.h>
#include <stdlib.h>

static inline bool is_watched(void)
{
    return region && region->selects_allocations;
}

/* The body of a hook that returns a new block of `size` bytes. */
#define ALLOCATE(passed, size)                                                                     \
    if (!is_watched())                                                                             \
        return passed;                                                                             \
    allocator_state.call = ALLOCATOR_ALLOCATING;                                                   \
    void *allocated = passed;                                                                      \
    allocator_state.call = ALLOCATOR_IDLE;                                                         \
    allocations_note_block(allocated, size);                                                       \
    return allocated

HOOK void *malloc(size_t size)
{
    ALLOCATE(NEXT(malloc)(size), size);
}

HOOK void *calloc(size_t count, size_t size)
{
    ALLOCATE(NEXT(calloc)(count, size), count * size);
}

HOOK void *realloc(void *block, size_t size)
{
    if (is_watched())
        allocations_note_free(block);
    ALLOCATE(NEXT(realloc)(block, size), size);
}

HOOK void *aligned_alloc(size_t alignment, size_t size)
{
    ALLOCATE(NEXT(aligned_alloc)(alignment, size), size);
}

HOOK void *memalign(size_t alignment, size_t size)
{
    ALLOCATE(NEXT(memalign)(alignment, size), size);
}

HOOK int posix_memalign(void **block, size_t alignment, size_t size)
{
    allocator_state.call = ALLOCATOR_ALLOCATING;
    int error = NEXT(posix_memalign)(block, alignment, size);
    allocator_state.call = ALLOCATOR_IDLE;
    if (!error && is_watched())
        allocations_note_block(*block, size);
    return error;
}

HOOK void free(void *block)
{
    if (!is_watched())
        return NEXT(free)(block);
    allocator_state.freed_line = allocations_note_free(block);
    allocator_state.call = ALLOCATOR_FREEING;
    NEXT(free)(block);
    allocator_state.call = ALLOCATOR_IDLE;
}
