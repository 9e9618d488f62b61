/* Finds the live profile that a user means. */
#pragma once

#include "process/source.h"
#include "util/vector.h"

struct find_entry {
    char *path;
    pid_t pid; /* In the process's own pid namespace. */
    uint64_t run;
};

NAMED_VECTOR(find_entries, struct find_entry);

/* `given`, or else the variable's value, or else its default. */
const char *find_folder(const char *given);

/* Lists the files in `folder` that are named like live profiles. */
void find_list(const char *folder, struct find_entries *entries);
void find_free(struct find_entries *entries);

/* `target` is a pid, or the path of a live profile. The pid of `heapsamp run` stands for its
 * program. A process that has only just started is given a moment to publish its profile.
 * `folder` is searched when the process cannot tell, as when it is dead. The error says whether
 * the pid is gone, not profiled, another user's or reused. */
struct error *find_target(const char *target, const char *folder, struct source *source);

/* If the process of a closed source has begun a profile, as after an exec, switches to it. */
bool find_successor(struct source *source, const char *folder);
