/* The threads that glibc knows of, ended ones included, with their stacks. It needs no symbols. A
 * thread that it misses only leaves its stack as ordinary memory. */
#pragma once

#include "target/modules.h"
#include "target/window.h"

enum glibc_thread_state {
    GLIBC_THREAD_LIVING,
    GLIBC_THREAD_UNJOINED, /* or left behind by a fork */
    GLIBC_THREAD_RELEASED, /* joined or detached; its stack waits to be used again */
};

struct glibc_thread {
    struct span descriptor;
    struct span stack; /* with its variables and the descriptor; empty for the first thread */
    int id;
    enum glibc_thread_state state;
};

typedef SCRATCH_ARRAY(struct glibc_thread) glibc_threads;

/* Replaces the contents of `threads`. */
void glibc_threads_find(struct window *window, const target_modules *modules,
                        glibc_threads *threads);
