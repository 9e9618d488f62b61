/* Gets the shim into a program. */
#pragma once

#include "util/error.h"

/* Sets LD_PRELOAD to the shim, then `allocator` (a name, a path or NULL), then what it held. */
struct error *preload_set(const char *allocator);

/* The same with another of heapsamp's libraries in place of the shim. */
struct error *preload_set_library(const char *name, const char *allocator);

/* The real path of libheapsamp.so, interned. */
struct error *preload_find_shim(const char **shim);
