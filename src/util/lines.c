#include "util/lines.h"

#include <stdlib.h>
#include <string.h>

#include "util/progress.h"

struct lines lines_of(const char *name, struct cursor bytes)
{
    cursor_take(&bytes, "\xef\xbb\xbf");
    bool has_newline = cursor_done(bytes) || memchr(bytes.at, '\n', cursor_size(bytes));
    return (struct lines){.name = name,
                          .rest = bytes,
                          .size = cursor_size(bytes),
                          .separator = has_newline ? '\n' : '\r'};
}

struct lines lines_of_input(const struct input *input)
{
    struct lines lines = lines_of(input->name, input->bytes);
    lines.number = input->lines_skipped;
    return lines;
}

bool lines_next(struct lines *lines, struct cursor *line)
{
    while (!cursor_done(lines->rest) && !lines->too_long) {
        struct cursor next = cursor_until(&lines->rest, lines->separator);
        bool unterminated = next.end == lines->rest.end;
        if (++lines->number % 4096 == 0)
            progress_step(lines->size - cursor_size(lines->rest), lines->size);
        lines->too_long = cursor_size(next) > LINES_MAX_BYTES;
        while (!cursor_done(next) &&
               (next.end[-1] == '\r' || next.end[-1] == ' ' || next.end[-1] == '\t'))
            next.end--;
        if (!lines->too_long && (lines->keep_blank || !cursor_done(next))) {
            lines->unterminated = unterminated;
            *line = next;
            return true;
        }
    }
    return false;
}

struct error *lines_finish(const struct lines *lines)
{
    if (!lines->too_long)
        return NULL;
    return lines_error(lines, "the line is over the limit of %zu MiB", LINES_MAX_BYTES >> 20);
}

struct error *lines_error(const struct lines *lines, const char *format, ...)
{
    char *message = MEMORY_FORMAT_ARGUMENTS(format);
    struct error *error = error_new("%s:%zu: %s", lines->name, lines->number, message);
    free(message);
    return error;
}

struct error *lines_cut(const struct lines *lines, const char *part)
{
    return lines_error(lines, "the file is cut: it ends inside %s; was the disk full?", part);
}

void lines_warn_if_unterminated(const struct lines *lines)
{
    if (lines->unterminated)
        error_warn("%s:%zu: the last line has no line break, so the file may be cut", lines->name,
                   lines->number);
}
