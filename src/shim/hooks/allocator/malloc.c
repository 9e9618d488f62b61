/* The C library's allocation functions. */
#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/startup.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

/* `free` has no slow path that its first call is sure to take, so it is bound then. */
static void first_free(void *block), (*real_free)(void *) = first_free;

static void first_free(void *block)
{
    startup_ensure();
    (real_free = entry_points_real.free)(block);
}

#define DEFINE(KIND, real, name, arguments, ...)                                                   \
    KIND(HOOK, name, real, ENTRY_PARAMETERS arguments, arguments, ##__VA_ARGS__)
#define ALLOCATES(name, ...) DEFINE(ALLOCATING_HOOK, entry_points_real.name, name, __VA_ARGS__)
#define STORES(name, ...) DEFINE(STORING_HOOK, entry_points_real.name, name, __VA_ARGS__)
#define RESIZES(name, ...) DEFINE(RESIZING_HOOK, entry_points_real.name, name, __VA_ARGS__)
#define FREES(name, ...) DEFINE(FREEING_HOOK, real_##name, name, __VA_ARGS__)
STANDARD_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, )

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
