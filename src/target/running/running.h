/* A running process as a target, with the registers of those threads that can be asked for them
 * unnoticed. A local variable may live in a register for as long as its thread waits.
 *
 * A thread is asked only if it is asleep in a call that the kernel resumes exactly. It is woken for
 * some microseconds, one thread at a time, and nothing that was running is stopped. */
#pragma once

#include "target/core/core.h"
#include "target/procfs.h"

struct running {
    struct procfs procfs;
    struct target_methods methods;
    const struct target_methods *inner;
    SCRATCH_ARRAY(struct target_thread) asked;
    uint64_t switches; /* of all threads, once they were asleep again */
    struct scratch copy_memory;
    core_parts copy;
};

void running_start(struct running *running, const struct procfs_files *files,
                   struct scratch *scratch);

/* Copies the process's written memory, if there is ample room, and makes that the target's `view`.
 * Following pointers is then far quicker, and sees the memory of a fraction of a second. */
void running_copy(struct running *running);
void running_drop_copy(struct running *running);

/* Whether no thread has run since the start. */
bool running_is_still(const struct running *running);
