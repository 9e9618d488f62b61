#include "util/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void memory_exhausted(void)
{
    fputs("heapsamp: out of memory\n", stderr);
    exit(2);
}

static _Thread_local struct {
    size_t left;
    const char *complaint; /* NULL while there is no limit. */
} limit;

void memory_limit(size_t bytes, const char *complaint)
{
    limit.left = bytes;
    limit.complaint = complaint;
}

/* Counts a request against the limit. `held` bytes of it are already paid for. */
static void charge(size_t count, size_t size, size_t held)
{
    enum { ALLOCATOR_OVERHEAD = 16 };
    if (!limit.complaint)
        return;
    double bytes = (double)count * (double)size + ALLOCATOR_OVERHEAD - (double)held;
    if (bytes > (double)limit.left) {
        fprintf(stderr, "heapsamp: %s\n", limit.complaint);
        exit(2);
    }
    limit.left -= bytes > 0 ? (size_t)bytes : 0;
}

static void *checked(void *block)
{
    if (!block)
        memory_exhausted();
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    charge(count, size, 0);
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    charge(count, size, limit.complaint ? malloc_usable_size(block) : 0);
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *memory_copy(const void *bytes, size_t size)
{
    charge(size, 1, 0);
    char *copy = checked(malloc(size + 1));
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *memory_format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        memory_exhausted();
    return text;
}

char *memory_format(const char *format, ...)
{
    return MEMORY_FORMAT_ARGUMENTS(format);
}
