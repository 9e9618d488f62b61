/* Reads text line by line, whatever its line endings, and past a byte-order mark. */
#pragma once

#include "util/input.h"

#define LINES_MAX_BYTES ((size_t)2 << 20)

struct lines {
    const char *name;
    struct cursor rest;
    size_t size;
    size_t number;     /* Of the line last returned, from 1. */
    bool keep_blank;   /* Set it where blank lines mean something; they come back empty. */
    bool unterminated; /* The line last returned had no newline: the file may be cut. */
    bool too_long;
    char separator;
};

struct lines lines_of(const char *name, struct cursor bytes);
struct lines lines_of_input(const struct input *input);

/* Gives the next line, without its ending and trailing blanks. False at the end, and at a line
 * over the limit: call lines_finish to tell which. */
bool lines_next(struct lines *lines, struct cursor *line);
struct error *lines_finish(const struct lines *lines);

/* "name:line: message" */
MUST_EXIST PRINTF_LIKE(2) struct error *lines_error(const struct lines *lines, const char *format,
                                                    ...);

/* The error for a file that ends inside `part`, such as "a row". */
MUST_EXIST struct error *lines_cut(const struct lines *lines, const char *part);

/* For a format in which a cut last line may look whole. Call it after the last line. */
void lines_warn_if_unterminated(const struct lines *lines);
