/* What is inspected: a running process or a core. */
#pragma once

#include "target/core/core.h"
#include "target/running/running.h"
#include "util/cursor.h"
#include "util/error.h"
#include "util/vector.h"

/* It must not move once it is open. */
struct subject {
    struct target *target;
    const char *command, *core_path; /* The path is NULL for a process. */
    int pid;

    struct scratch scratch;
    struct procfs_files files;
    struct running running;
    struct core core;
    VECTOR(struct cursor) mapped;
};

/* `operand` is a pid, or the path of a core, which may be compressed. Close it even after an error.
 */
struct error *subject_open(struct subject *subject, const char *operand);
void subject_close(struct subject *subject);

/* A path by which the tool can open what the subject has mapped. Interned. */
const char *subject_path_of(const struct subject *subject, const char *path, uintptr_t address,
                            bool is_program);

/* Fills a core's gaps in the mappings of `path` from a file that is known to be the same build. */
void subject_supply(struct subject *subject, const char *path, const char *file);

/* Whether all that has been read is of one instant. */
bool subject_is_still(const struct subject *subject);
