/* What every exported function needs. */
#pragma once

#include "shim/loader/next.h"

#define HOOK __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

/* The function that the program would have called. It is looked up at the first use, since other
 * libraries' constructors may run before this one's. The search allocates nothing and takes no
 * lock: it ends at libc, which is never unloaded. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static void *kept_;                                                                        \
        void *function_ = __atomic_load_n(&kept_, __ATOMIC_RELAXED);                               \
        if (__builtin_expect(!function_, 0))                                                       \
            __atomic_store_n(&kept_, function_ = next_find(#name, NULL), __ATOMIC_RELAXED);        \
        (__typeof__(&(name)))function_;                                                            \
    })
