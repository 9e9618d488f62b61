/* `make shim-debug` builds a shim that checks its own rules, and aborts with a message if one is
 * broken. In the real one these checks compile to nothing. */
#pragma once

#include <stdbool.h>

#ifdef HEAPSAMP_DEBUG
enum { INVARIANTS_ARE_CHECKED = true };
#else
enum { INVARIANTS_ARE_CHECKED = false };
#endif

#define INVARIANT(condition)                                                                       \
    (!INVARIANTS_ARE_CHECKED || (condition) ? (void)0                                              \
                                            : invariant_fail(__FILE__, __LINE__, #condition))

_Noreturn void invariant_fail(const char *file, int line, const char *condition);
