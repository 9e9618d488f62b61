/* One binary loads on glibc 2.28 and later, and on musl. It asks for no symbol versions, and what
 * some of those C libraries lack is imported weakly where it is used. Here are two functions that
 * they export under different names. */
#include "shim/loader/next.h"

#include <errno.h>

#ifndef __GLIBC__
#error "Build the shim with glibc. The same libheapsamp.so and libheapsamp.a run on musl."
#endif

typedef void handler(void);

__attribute__((weak)) int __register_atfork(handler *before, handler *parent, handler *child,
                                            void *library);

/* glibc has it only in a static library, whose import would not be weak. */
__attribute__((visibility("hidden"))) int pthread_atfork(handler *before, handler *parent,
                                                         handler *child)
{
    if (__register_atfork)
        return __register_atfork(before, parent, child, NULL);
    int (*real)(handler *, handler *, handler *) = next_find_anywhere("pthread_atfork");
    return real ? real(before, parent, child) : ENOSYS;
}

__attribute__((visibility("hidden"))) int __cxa_at_quick_exit(void (*function)(void *),
                                                              void *library)
{
    int (*real)(void (*)(void *), void *) =
        next_find_anywhere("__cxa_at_quick_exit") ?: next_find_anywhere("at_quick_exit");
    return real ? real(function, library) : ENOSYS;
}
