/* Start-up, which wires the shim's parts together. It runs at the first call of any exported
 * function, and that comes before the shim's constructor if another library allocates in its own.
 */
#pragma once

#include "shim/recording/allocation.h"
#include "shim/recording/lifecycle.h"

#define HOOK __attribute__((visibility("default")))
#define PROLOGUE_OF_HOOK startup_ensure()

extern bool startup_is_done __attribute__((visibility("hidden")));

void startup_run(void);

/* An exported function calls one of these two before it uses `next` or the tables. */
static inline void startup_ensure(void)
{
    if (__builtin_expect(!__atomic_load_n(&startup_is_done, __ATOMIC_ACQUIRE), 0))
        startup_run();
}

static inline uint32_t startup_mode(void)
{
    startup_ensure();
    return lifecycle_mode();
}
