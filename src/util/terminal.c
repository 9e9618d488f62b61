#include "util/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct terminal terminal_of(FILE *stream)
{
    if (!isatty(fileno(stream)))
        return (struct terminal){stream, 0, "", "", "", "", "", "", ""};
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    size_t columns = size.ws_col ?: 80;
    const char *no_color = getenv("NO_COLOR"), *kind = getenv("TERM");
    if ((no_color && *no_color) || (kind && strcmp(kind, "dumb") == 0))
        return (struct terminal){stream, columns, "", "", "", "", "", "", ""};
    return (struct terminal){stream,    columns,   "\33[1m",  "\33[2m", "\33[31m",
                             "\33[32m", "\33[33m", "\33[36m", "\33[0m"};
}
