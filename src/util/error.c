#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/intern.h"
#include "util/progress.h"
#include "util/text.h"

struct error {
    char *message;
};

struct error *error_new(const char *format, ...)
{
    struct error *error = memory_zeroed(1, sizeof(*error));
    error->message = MEMORY_FORMAT_ARGUMENTS(format);
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    char *context = MEMORY_FORMAT_ARGUMENTS(format);
    char *message = memory_format("%s: %s", context, error->message);
    free(context);
    free(error->message);
    error->message = message;
    return error;
}

const char *error_message(const struct error *error)
{
    return error->message;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

void error_print(struct error *error)
{
    fprintf(stderr, "heapsamp: %s\n", text_printable(error->message));
    error_free(error);
}

enum { MOST_KEPT_WARNINGS = 100 };
static _Thread_local const char *warnings[MOST_KEPT_WARNINGS];
static _Thread_local size_t warning_count;

const char *error_warning(size_t index)
{
    return index < warning_count ? warnings[index] : NULL;
}

void error_warn(const char *format, ...)
{
    char *message = MEMORY_FORMAT_ARGUMENTS(format);
    if (warning_count < MOST_KEPT_WARNINGS)
        warnings[warning_count++] = intern(message);
    progress_erase();
    fprintf(stderr, "heapsamp: warning: %s\n", text_printable(message));
    free(message);
}

void error_warn_of(struct error *error)
{
    if (error)
        error_warn("%s", error->message);
    error_free(error);
}

bool error_is_none(struct error *error)
{
    const bool is_none = !error;
    error_free(error);
    return is_none;
}
