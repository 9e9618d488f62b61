/* Included before every source of the shim, so that one binary loads on glibc 2.28 and later, and
 * on musl. The shim is linked so that it asks for no symbol versions,
 * and what some of those C libraries lack is imported weakly here. */
#pragma once

#include <features.h>
#ifndef __GLIBC__
#error                                                                                             \
    "Build the shim on a system with glibc. The same libheapsamp.so and libheapsamp.a run on musl."
#endif

#pragma weak _r_debug
#pragma weak __libc_stack_end
#pragma weak __register_atfork
#pragma weak getcontext
#pragma weak makecontext
#pragma weak swapcontext
