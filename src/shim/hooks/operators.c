/* An allocator's own operators bypass malloc, so we count their blocks here. The C++ runtime's call
 * malloc, or an operator that the program has replaced, so we only pass the call on. Either way
 * new-handlers and exceptions stay the real operator's business.
 *
 * Every form takes at most three words, so one signature serves them all. */
#include "shim/hooks/operators.h"

#include "shim/hooks/allocation.h"
#include "shim/lifecycle.h"
#include "shim/next.h"
#include "shim/rebind.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define NEW_OPERATORS(X)                                                                           \
    X(_Znwm, PLAIN)                                                                                \
    X(_Znam, PLAIN)                                                                                \
    X(_ZnwmRKSt9nothrow_t, NOTHROW)                                                                \
    X(_ZnamRKSt9nothrow_t, NOTHROW)                                                                \
    X(_ZnwmSt11align_val_t, ALIGNED)                                                               \
    X(_ZnamSt11align_val_t, ALIGNED)                                                               \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)                                       \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)

#define DELETE_OPERATORS(X)                                                                        \
    X(_ZdlPv, PLAIN)                                                                               \
    X(_ZdaPv, PLAIN)                                                                               \
    X(_ZdlPvm, PLAIN)                                                                              \
    X(_ZdaPvm, PLAIN)                                                                              \
    X(_ZdlPvRKSt9nothrow_t, NOTHROW)                                                               \
    X(_ZdaPvRKSt9nothrow_t, NOTHROW)                                                               \
    X(_ZdlPvSt11align_val_t, ALIGNED)                                                              \
    X(_ZdaPvSt11align_val_t, ALIGNED)                                                              \
    X(_ZdlPvmSt11align_val_t, ALIGNED)                                                             \
    X(_ZdaPvmSt11align_val_t, ALIGNED)                                                             \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)                                      \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)

enum form { PLAIN, NOTHROW, ALIGNED };

typedef void *new_operator(size_t size, size_t second, size_t third);
typedef void delete_operator(void *block, size_t second, size_t third);

#define NAME_OF(symbol, form) #symbol,
const char *const operators_names[] = {NEW_OPERATORS(NAME_OF) DELETE_OPERATORS(NAME_OF)};

/* Parts of the C++ runtime, as far as the program has them. */
#define IF_PRESENT __attribute__((weak, visibility("default")))
extern void (*_ZSt15get_new_handlerv(void))(void) IF_PRESENT;
extern void *__cxa_allocate_exception(size_t size) IF_PRESENT;
extern void __cxa_throw(void *exception, const void *type, void (*destroy)(void *)) IF_PRESENT;
extern const void *const _ZTISt9bad_alloc[] IF_PRESENT, *const _ZTVSt9bad_alloc[] IF_PRESENT;

static _Noreturn void throw_bad_alloc(void)
{
    if (__cxa_allocate_exception && __cxa_throw && _ZTISt9bad_alloc && _ZTVSt9bad_alloc) {
        const void **exception = __cxa_allocate_exception(sizeof *exception);
        *exception = &_ZTVSt9bad_alloc[2]; /* an object points past the table's two-word head */
        __cxa_throw(exception, _ZTISt9bad_alloc, NULL);
    }
    abort(); /* as an uncaught one would end */
}

/* For a program with no other operator new: one linked with -lheapsamp and a static runtime. */
static void *stand_in_new(size_t size, size_t alignment, unsigned form)
{
    for (;;) {
        void *block = form & ALIGNED ? memalign(alignment, size + !size) : malloc(size + !size);
        if (block || form & NOTHROW)
            return block;
        void (*handler)(void) = _ZSt15get_new_handlerv ? _ZSt15get_new_handlerv() : NULL;
        if (!handler)
            throw_bad_alloc();
        handler();
    }
}

static void stand_in_delete(void *block, size_t second, size_t third)
{
    (void)second, (void)third;
    free(block);
}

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

/* For each operator: where calls go, the real operator, and the candidates for the first. */
/* clang-format off */
#define DEFINE_NEW(symbol, form)                                                                   \
    static new_operator start##symbol, *route##symbol = start##symbol, *real##symbol;              \
    ALLOCATING_HOOK(static, count##symbol, real##symbol, (size_t size, size_t second, size_t third), \
                    (size, second, third), size)                                                   \
    static void *stand_in##symbol(size_t size, size_t second, size_t third)                        \
    {                                                                                              \
        (void)third;                                                                               \
        return stand_in_new(size, second, form);                                                   \
    }                                                                                              \
    static void *start##symbol(size_t size, size_t second, size_t third)                           \
    {                                                                                              \
        lifecycle_mode();                                                                          \
        return route##symbol(size, second, third);                                                 \
    }                                                                                              \
    HOOK void *symbol(size_t size, size_t second, size_t third)                                    \
    {                                                                                              \
        size_t alignment = (form) & ALIGNED ? second : 1;                                          \
        if (__builtin_expect(!size || size & (alignment - 1), 0))                                  \
            return new_with_padding(size, second, third, route##symbol, alignment);                \
        return route##symbol(size, second, third);                                                 \
    }

#define DEFINE_DELETE(symbol, form)                                                                \
    static delete_operator start##symbol, *route##symbol = start##symbol, *real##symbol;           \
    FREEING_HOOK(static, count##symbol, real##symbol, (void *block, size_t second, size_t third),  \
                 (block, second, third))                                                           \
    static void start##symbol(void *block, size_t second, size_t third)                            \
    {                                                                                              \
        lifecycle_mode();                                                                          \
        route##symbol(block, second, third);                                                       \
    }                                                                                              \
    HOOK void symbol(void *block, size_t second, size_t third)                                     \
    {                                                                                              \
        route##symbol(block, second, third);                                                       \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
/* clang-format on */

static void *choose_route(const char *name, void **real, void *count, void *stand_in)
{
    struct elf_object owner;
    *real = next_find(name, &owner);
    if (!*real)
        return stand_in;
    return owner.dynamic == next.allocator.dynamic ? count : *real;
}

static bool is_operator(const char *name)
{
    if (strncmp(name, "_Zn", 3) != 0 && strncmp(name, "_Zd", 3) != 0)
        return false;
    for (size_t i = 0; i < sizeof operators_names / sizeof *operators_names; i++)
        if (strcmp(name, operators_names[i]) == 0)
            return true;
    return false;
}

void operators_connect(void)
{
#define CONNECT(symbol, stand_in)                                                                  \
    route##symbol = choose_route(#symbol, &real, count##symbol, stand_in);                         \
    real##symbol = real;
#define CONNECT_NEW(symbol, form) CONNECT(symbol, stand_in##symbol)
#define CONNECT_DELETE(symbol, form) CONNECT(symbol, stand_in_delete)
    void *real;
    NEW_OPERATORS(CONNECT_NEW)
    DELETE_OPERATORS(CONNECT_DELETE)

    /* A C program may later load C++ plugins, each with its own runtime or its own operators. We
     * could not tell whose to call, so they must not find ours. Their blocks come from malloc. */
    if (!real_Znwm)
        rebind_withdraw(is_operator, operators_names,
                        sizeof operators_names / sizeof *operators_names);
}
