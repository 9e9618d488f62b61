/* The C library's allocation functions. */
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

/* `free` has no slow path that its first call is sure to take, so it is bound then. */
static void first_free(void *block), (*real_free)(void *) = first_free;

static void first_free(void *block)
{
    startup_ensure();
    (real_free = next.free)(block);
}

/* clang-format off */
ALLOCATING_HOOK(HOOK, malloc, next.malloc, (size_t size), (size), size)
ALLOCATING_HOOK(HOOK, calloc, next.calloc, (size_t count, size_t size), (count, size), count * size)
ALLOCATING_HOOK(HOOK, aligned_alloc, next.aligned_alloc, (size_t alignment, size_t size),
                (alignment, size), size)
ALLOCATING_HOOK(HOOK, memalign, next.memalign, (size_t alignment, size_t size),
                (alignment, size), size)
ALLOCATING_HOOK(HOOK, valloc, next.valloc, (size_t size), (size), size)
ALLOCATING_HOOK(HOOK, pvalloc, next.pvalloc, (size_t size), (size), size)
FREEING_HOOK(HOOK, free, real_free, (void *block), (block))
RESIZING_HOOK(HOOK, realloc, next.realloc, (void *block, size_t size), (block, size),
              result || !size)
/* clang-format on */

SLOW_PATH int posix_memalign_slowly(void **out, size_t alignment, size_t size)
{
    startup_ensure();
    struct allocation allocation = allocation_begin(size);
    int error = next.posix_memalign(out, alignment, size);
    allocation_end(&allocation, error ? NULL : *out, RECORD_MALLOC, __builtin_frame_address(0));
    return error;
}

HOOK int posix_memalign(void **out, size_t alignment, size_t size)
{
    return sampler_skip(size) ? next.posix_memalign(out, alignment, size)
                              : posix_memalign_slowly(out, alignment, size);
}

/* Like libc's, it calls whichever realloc comes first: ours, or the program's own. */
HOOK void *reallocarray(void *block, size_t count, size_t size)
{
    void *(*volatile first_realloc)(void *, size_t) = realloc;
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return first_realloc(block, total);
}
