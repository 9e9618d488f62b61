#include "shim/hooks/allocator/operator_routes.h"

#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/recording/allocation.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

struct operator_table operator_routes, operator_routes_real;

static const char *const NAMES[] = {NEW_OPERATORS(OPERATOR_NAME) DELETE_OPERATORS(OPERATOR_NAME)};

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

/* clang-format off */
#define DEFINE_NEW(symbol, form)                                                                   \
    ALLOCATING_HOOK(static, count##symbol, operator_routes_real.of##symbol,                                       \
                    (size_t size, size_t second, size_t third), (size, second, third), size)       \
    static void *stand_in##symbol(size_t size, size_t second, size_t third)                        \
    {                                                                                              \
        (void)third;                                                                               \
        return stand_in_new(size, second, form);                                                   \
    }

#define DEFINE_DELETE(symbol, form)                                                                \
    FREEING_HOOK(static, count##symbol, operator_routes_real.of##symbol,                                          \
                 (void *block, size_t second, size_t third), (block, second, third))

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
/* clang-format on */

static void *choose_route(const char *name, void **found, void *count, void *stand_in)
{
    struct elf_object owner;
    *found = next_find(name, &owner);
    if (!*found)
        return stand_in;
    return owner.dynamic == next.allocator.dynamic ? count : *found;
}

static bool is_operator(const char *name)
{
    if (strncmp(name, "_Zn", 3) != 0 && strncmp(name, "_Zd", 3) != 0)
        return false;
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
        if (strcmp(name, NAMES[i]) == 0)
            return true;
    return false;
}

void operator_routes_connect(void)
{
#define CONNECT(symbol, stand_in)                                                                  \
    operator_routes.of##symbol = choose_route(#symbol, &found, count##symbol, stand_in);           \
    operator_routes_real.of##symbol = found;
#define CONNECT_NEW(symbol, form) CONNECT(symbol, stand_in##symbol)
#define CONNECT_DELETE(symbol, form) CONNECT(symbol, stand_in_delete)
    void *found;
    NEW_OPERATORS(CONNECT_NEW)
    DELETE_OPERATORS(CONNECT_DELETE)

    /* A C program may later load C++ plugins, each with its own runtime or its own operators. We
     * could not tell whose to call, so they must not find ours. Their blocks come from malloc. */
    if (!operator_routes_real.of_Znwm)
        rebind_withdraw(is_operator, NAMES, sizeof NAMES / sizeof *NAMES);
}
