/* The names of a series' files. Every `buffer` holds PATH_MAX, and a name that does not fit gives
 * false.
 *
 *   PREFIX[.rank-N|.slurmid-N][_PID].NNNN.heap    a snapshot; what precedes the number is its stem
 *   .PREFIX.PID.RUN.tmp                           one that is being written */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the part of `path` that names its folder, with the last slash. */
int series_name_folder_length(const char *path);

bool series_name_snapshot(char *buffer, const char *stem, uint64_t number);

/* `prefix` has no _PID, so that the next run can sweep up what any process has left. */
bool series_name_temporary(char *buffer, const char *prefix, int pid, uint64_t run);

/* The length of the stem, if the first `length` bytes of `name` are a snapshot's name; else 0. */
size_t series_name_split(const char *name, size_t length, uint64_t *number);

/* Whether the first `length` bytes of `stem` are the prefix, with or without a rank and a pid. */
bool series_name_extends(const char *stem, size_t length, const char *prefix);

/* Whether `name` is a snapshot of `prefix` or `prefix`_PID. `child` is that pid, or 0. */
bool series_name_is_snapshot(const char *name, const char *prefix, uint64_t *child);

bool series_name_is_temporary(const char *name, const char *prefix, uint64_t *pid);
