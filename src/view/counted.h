/* A number with its noun, for sentences. */
#pragma once

#include <stddef.h>

#include "util/intern.h"
#include "util/readable.h"

/* "1 site" or "1,024 sites", interned. */
static inline const char *counted(size_t count, const char *noun)
{
    return intern_format("%s %s%s", readable_count((double)count).text, noun,
                         count == 1 ? "" : "s");
}
