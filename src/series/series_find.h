/* Finds the files that `PREFIX|FILE...` stands for, and sorts them into runs. */
#pragma once

#include <stdint.h>

#include "util/error.h"
#include "util/vector.h"

struct found_file {
    const char *path;            /* For input_read; a leftover's is no file's. */
    const char *name;            /* The path that its series would give it. */
    const char *run;             /* Interned; equal for the files of one run of one process. */
    double order;                /* Within the run. */
    double modified;             /* Unix time, or 0. */
    size_t arrival, run_arrival; /* For sorting: when it, and its run, were first come across. */
};

NAMED_VECTOR(found_files, struct found_file);

/* Gives at least one file. Those of a run are adjacent and in order, and none comes twice. Free the
 * vector after an error too. */
struct error *series_find(char *const *operands, size_t count, struct found_files *files);
