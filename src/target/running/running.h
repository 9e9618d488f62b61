/* A running process as a target, with the registers of those threads that can be asked for them
 * unnoticed. A local variable may live in a register for as long as its thread waits.
 *
 * They are asked only if all are asleep in calls that the kernel resumes exactly. Each is woken for
 * some microseconds, one at a time, and nothing that was running is stopped. */
#pragma once

#include <signal.h>

#include "target/core/core.h"
#include "target/procfs.h"
#include "target/running/thread_stop.h"

struct running {
    struct procfs procfs;
    struct target_methods methods;
    const struct target_methods *inner;
    SCRATCH_ARRAY(struct target_thread) asked;
    uint64_t switches; /* of all threads, once they were asleep again */
    struct scratch copy_memory;
    core_parts copy;
    uint8_t *room; /* for its bytes */
    uint64_t room_size;

    bool is_frozen;
    SCRATCH_ARRAY(struct thread_stop) stops;
    SCRATCH_ARRAY(uintptr_t) kernel_words;
    uint64_t stopped_at, pause;
    sigset_t usual_mask; /* the tool's */
};

void running_start(struct running *running, const struct procfs_files *files,
                   struct scratch *scratch);

/* Copies the process's written memory, if there is ample room, and makes that the target's `view`.
 * Following pointers is then far quicker, and sees the memory of a fraction of a second. */
void running_copy(struct running *running);
void running_drop_copy(struct running *running);

/* Does beforehand the half of a copy's work that is the tool's own page faults. */
void running_prepare_copy(struct running *running);

/* Stops all threads, and from then on shows the process as it was at that instant. It lets them go
 * once it has a copy. Without room for one, they stay stopped until running_release. Returns NULL,
 * or why it has failed. */
const char *running_freeze(struct running *running);

/* Returns how many nanoseconds the process has been stopped for. */
uint64_t running_release(struct running *running);

/* How often its threads have been switched in all, or UINT64_MAX while one runs. */
uint64_t running_count_switches(const struct running *running);

/* Whether no thread has run since the start. */
bool running_is_still(const struct running *running);
