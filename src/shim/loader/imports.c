/* Two functions that glibc and musl export under different names. */
#include "shim/loader/next.h"

#include <errno.h>

typedef void handler(void);

int __register_atfork(handler *before, handler *parent, handler *child, void *library);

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
