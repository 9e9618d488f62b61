#include <pthread.h>

int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                      void *library);

/* glibc has this function only in a static library, whose import would not be weak. */
__attribute__((visibility("hidden"))) int pthread_atfork(void (*before)(void), void (*parent)(void),
                                                         void (*child)(void))
{
    return __register_atfork(before, parent, child, NULL);
}
