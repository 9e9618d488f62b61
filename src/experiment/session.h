/* One run of a program under causal experiments, from its start to its file. */
#pragma once

#include "experiment/schedule.h"

struct session_plan {
    const char *path; /* Its old content stays until the first experiment is done. */
    bool appends;
    bool selects_allocations, counts_exits;
    struct scope scope;
    int fixed_percent;                    /* Or SCHEDULE_ANY_SPEEDUP. */
    uint64_t experiment_length, duration; /* Nanoseconds. A duration of 0 is the program's own. */
    const char *const *binary_folders;
    size_t binary_folder_count;
};

enum session_ending { SESSION_NEVER_STARTED, SESSION_PROGRAM_ENDED, SESSION_STOPPED_PROGRAM };

/* Runs the program as child_start does, and fills an empty `profile` with what the file holds in
 * the end. If the program could not start, it says why and sets `status`. If no experiment could
 * be run, it warns and says why. */
struct error *session_run(const struct session_plan *plan, char *const *words,
                          struct coz_profile *profile, enum session_ending *ending, int *status);
