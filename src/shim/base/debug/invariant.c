#include "shim/base/debug/invariant.h"

#include "common/os_call.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

void invariant_fail(const char *file, int line, const char *condition)
{
    static char text[512];
    emit_string(text, sizeof text, "heapsamp: %s:%d: broken invariant: %s\n", file, line,
                condition);
    /* A thread with a table of its own has no stderr. */
    if (os_write(2, text, strlen(text)) != 0)
        os_write(os_open("/proc/self/fd/2", O_WRONLY | O_APPEND, 0), text, strlen(text));
    abort();
}
