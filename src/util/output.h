/* Writes a file whole or not at all: a failure, an early exit or an interrupt leaves the path as it
 * was. "-", devices and pipes are written directly. An input (util/input.h) is never
 * written over. One output may be open at a time. */
#pragma once

#include <stdio.h>

#include "util/error.h"

struct output {
    FILE *stream; /* Writes need no checks: output_finish reports a failure. */
    const char *name;
    char *target, *temporary;
};

struct error *output_open(const char *path, struct output *output);

/* Closes the output, and publishes it unless `error`, the outcome of writing it, is set.
 * Returns that error or its own, with the file's name. */
struct error *output_finish(struct output *output, struct error *error);
