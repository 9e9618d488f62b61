/* The shim as libheapsamp.a, in a static program. There is no loader to ask then. The linker's
 * --wrap leads calls to the hooks, and src/archive/ lists what they would have reached. Each of
 * these symbols is absent from libheapsamp.so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ARCHIVE_SYMBOL __attribute__((weak, visibility("hidden")))

struct archive_function {
    const char *name; /* NULL ends the list */
    void *address;
};

extern const struct archive_function archive_functions[] ARCHIVE_SYMBOL;

/* The shim's code, and its zeroed data. */
extern const char archive_text_start[] ARCHIVE_SYMBOL, archive_text_end[] ARCHIVE_SYMBOL;
extern const char archive_data_start[] ARCHIVE_SYMBOL, archive_data_end[] ARCHIVE_SYMBOL;

static inline bool archive_is_used(void)
{
    return archive_functions;
}

static inline bool archive_holds_code(uintptr_t address)
{
    return address >= (uintptr_t)archive_text_start && address < (uintptr_t)archive_text_end;
}
