/* Allocation for the tool. Running out of memory ends it with a message and status 2, so nothing
 * here returns NULL. Release everything with free(). */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define MUST_EXIST __attribute__((returns_nonnull))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

MUST_EXIST void *memory_zeroed(size_t count, size_t size);
MUST_EXIST void *memory_resize(void *block, size_t count, size_t size);

/* The copy is followed by a zero byte. */
MUST_EXIST void *memory_copy(const void *bytes, size_t size);

MUST_EXIST PRINTF_LIKE(1) char *memory_format(const char *format, ...);
MUST_EXIST char *memory_format_list(const char *format, va_list arguments);

/* memory_format of the calling function's own arguments, from its parameter `format` on. */
#define MEMORY_FORMAT_ARGUMENTS(format)                                                            \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        char *text_ = memory_format_list(format, arguments_);                                      \
        va_end(arguments_);                                                                        \
        text_;                                                                                     \
    })

_Noreturn void memory_exhausted(void);

/* From now on this thread may ask for `bytes` more in all, whatever it frees. Beyond that the tool
 * ends with status 2 and prints `complaint`. NULL lifts the limit. */
void memory_limit(size_t bytes, const char *complaint);
