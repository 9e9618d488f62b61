/* Errors are returned values. NULL means success; anything else belongs to the caller, who passes
 * it on, prints it or frees it. A message is one line that says what, where, and what to do. */
#pragma once

#include "util/memory.h"
#include <stdbool.h>

struct error;

MUST_EXIST PRINTF_LIKE(1) struct error *error_new(const char *format, ...);

/* Puts "context: " before the message and returns the error. NULL stays NULL. */
PRINTF_LIKE(2) struct error *error_context(struct error *error, const char *format, ...);

const char *error_message(const struct error *error);
void error_free(struct error *error);

/* Prints "heapsamp: message" on stderr, made safe for a terminal, and frees the error. */
void error_print(struct error *error);

/* Prints "heapsamp: warning: message" likewise. */
PRINTF_LIKE(1) void error_warn(const char *format, ...);

/* Warns of an error that the caller goes on after, and frees it. NULL does nothing. */
void error_warn_of(struct error *error);

/* Frees the outcome of a call whose failure needs no words, and returns whether it succeeded. */
bool error_is_none(struct error *error);

/* The first hundred of this thread's warnings, one by one and then NULL. They are interned. */
const char *error_warning(size_t index);

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)
