/* What an output stream can show. */
#pragma once

#include <stdio.h>

/* Escape codes, all empty unless the stream is a terminal and NO_COLOR is unset or empty. */
struct terminal {
    FILE *stream;
    size_t columns; /* 0 when it is not a terminal: cut nothing. */
    const char *bold, *dim, *red, *green, *yellow, *cyan, *reset;
};

struct terminal terminal_of(FILE *stream);
