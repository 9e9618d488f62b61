/* Hints to the compiler, for the path of a sample. */
#pragma once

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For a function on that path: all that it calls is inlined, unless RARE. */
#define INLINING __attribute__((flatten))
#define RARE __attribute__((noinline, cold))

/* For a definition that link-time optimisation is to inline into its callers in other files. */
#define INLINED inline __attribute__((always_inline))
