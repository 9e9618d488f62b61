/* pymalloc passes some requests on to malloc, whose hook has then had its chance to sample them.
 * allocation_end sees that, so nothing counts twice, and no rule of pymalloc's need be known. */
#include "shim/hooks/allocator/python_objects.h"

#include "shim/python/domains.h"
#include "shim/python/free_lists.h"
#include "shim/recording/allocation.h"

enum { LARGEST_SMALL_BLOCK = 512, DEBUG_HEADER = 16, DEBUG_LAYERS = 2 };

/* Where a hook lies between ours and malloc's, the two blocks are harder to match: the debug hooks
 * put a header first, and tracemalloc allocates again afterwards. */
static void *match_inner(void *block, size_t size, const void *context)
{
    if (!context || !block || !thread_self.last_block)
        return block;
    bool is_mallocs = size > LARGEST_SMALL_BLOCK;
    for (size_t layers = 1; layers <= DEBUG_LAYERS; layers++)
        is_mallocs |= thread_self.last_block ==
                      allocation_hash_of((const char *)block - layers * DEBUG_HEADER);
    if (is_mallocs)
        thread_self.last_block = allocation_hash_of(block);
    return block;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */

/* As ALLOCATING_HOOK, with match_inner on the slow path alone. */
#define ALLOCATES(name, real, parameters, arguments, bytes)                                        \
    SLOW_PATH void *name##_slowly parameters                                                       \
    {                                                                                              \
        struct allocation allocation = allocation_begin(bytes);                                    \
        void *block = match_inner(real arguments, bytes, context);                                 \
        allocation_end(&allocation, block, RECORD_MALLOC, __builtin_frame_address(0));             \
        return block;                                                                              \
    }                                                                                              \
    static void *name parameters                                                                   \
    {                                                                                              \
        return sampler_skip(bytes) ? real arguments : name##_slowly arguments;                     \
    }

#define HOOKS(prefix, domain)                                                                      \
    ALLOCATES(prefix##_malloc, domains_real[domain].malloc, (void *context, size_t size),          \
              (context, size), size)                                                               \
    ALLOCATES(prefix##_calloc, domains_real[domain].calloc,                                        \
              (void *context, size_t count, size_t size), (context, count, size), count *size)     \
    static inline void *prefix##_resize(void *context, void *block, size_t size)                   \
    {                                                                                              \
        return match_inner(domains_real[domain].realloc(context, block, size), size, context);     \
    }                                                                                              \
    RESIZING_HOOK(static, prefix##_realloc, prefix##_resize,                                       \
                  (void *context, void *block, size_t size), (context, block, size), size, result) \
    FREEING_HOOK(static, prefix##_free, domains_real[domain].free, (void *context, void *block),   \
                 (context, block))

/* NOLINTEND(bugprone-macro-parentheses) */

HOOKS(memory, DOMAIN_MEMORY)
HOOKS(object, DOMAIN_OBJECT)

SLOW_PATH void *make_dict(void *context, size_t size)
{
    free_lists_tidy();
    return object_malloc(context, size);
}

static void *make_object(void *context, size_t size)
{
    return size == free_lists_dict_size ? make_dict(context, size) : object_malloc(context, size);
}

void python_objects_connect(void)
{
    static const struct python_allocator WRAPPERS[DOMAINS] = {
        [DOMAIN_MEMORY] = {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free},
        [DOMAIN_OBJECT] = {NULL, make_object, object_calloc, object_realloc, object_free},
    };
    domains_connect(WRAPPERS);
}
