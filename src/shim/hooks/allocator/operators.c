/* C++'s operators new and delete. Each looks up its route at its first call. */
#include "shim/hooks/allocator/operator_routes.h"
#include "shim/hooks/startup.h"

/* The runtime asks malloc for at least a byte, and a multiple of the alignment. */
SLOW_PATH void *new_with_padding(size_t size, size_t second, size_t third, new_operator *route,
                                 size_t alignment)
{
    thread_self.requested_size = size;
    thread_self.padded_size = (size + !size + alignment - 1) & -alignment;
    void *block = route(size, second, third);
    thread_self.padded_size = 0;
    return block;
}

/* clang-format off */
#define DEFINE_NEW(symbol, form)                                                                   \
    static new_operator first##symbol, *route##symbol = first##symbol;                             \
    static void *first##symbol(size_t size, size_t second, size_t third)                           \
    {                                                                                              \
        startup_mode();                                                                            \
        return (route##symbol = operator_routes.of##symbol)(size, second, third);                 \
    }                                                                                              \
    HOOK void *symbol(size_t size, size_t second, size_t third)                                    \
    {                                                                                              \
        size_t alignment = (form) & ALIGNED ? second : 1;                                          \
        if (__builtin_expect(!size || size & (alignment - 1), 0))                                  \
            return new_with_padding(size, second, third, route##symbol, alignment);                \
        return route##symbol(size, second, third);                                                 \
    }

#define DEFINE_DELETE(symbol, form)                                                                \
    static delete_operator first##symbol, *route##symbol = first##symbol;                          \
    static void first##symbol(void *block, size_t second, size_t third)                            \
    {                                                                                              \
        startup_mode();                                                                            \
        (route##symbol = operator_routes.of##symbol)(block, second, third);                       \
    }                                                                                              \
    HOOK void symbol(void *block, size_t second, size_t third)                                     \
    {                                                                                              \
        route##symbol(block, second, third);                                                       \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
/* clang-format on */
