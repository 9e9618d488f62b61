/* One copy of each string for the whole process. Interned strings are equal exactly when their
 * pointers are, need no owner, and outlive every profile. Safe to call from any thread. */
#pragma once

#include "util/cursor.h"
#include "util/memory.h"

/* The text ends at its first zero byte, if it has one. */
MUST_EXIST const char *intern_bytes(const char *text, size_t size);
MUST_EXIST const char *intern(const char *text);
MUST_EXIST PRINTF_LIKE(1) const char *intern_format(const char *format, ...);

static inline const char *intern_cursor(struct cursor text)
{
    return intern_bytes(text.at, cursor_size(text));
}

/* The folder of a path, with its last slash; empty if it has none. */
MUST_EXIST const char *intern_folder(const char *path);

/* NULL for NULL or empty text: the model's way to say "unknown". */
const char *intern_optional(const char *text);

/* Frees every interned string. For fuzzers, between inputs. */
void intern_reset(void);
