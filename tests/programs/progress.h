/* Coz's own header where it is packaged, as on Debian 12, and elsewhere a stand-in. */
#pragma once

#if __has_include(<coz.h>)
#include <coz.h>
#else
#include <dlfcn.h>
#include <stddef.h>

static inline void count_progress(int kind, const char *name)
{
    size_t *(*find)(int, const char *) = dlsym(RTLD_DEFAULT, "_coz_get_counter");
    size_t *counter = find ? find(kind, name) : NULL;
    if (counter)
        __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
}
#define COZ_PROGRESS_NAMED(name) count_progress(1, name)
#define COZ_BEGIN(name) count_progress(2, name)
#define COZ_END(name) count_progress(3, name)
#endif
