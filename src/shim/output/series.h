/* The numbered files of one process. Everything here needs the dump lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Takes the prefix for the first process of a run: checks its folder, and clears an earlier run's
 * files out of the way. If a running process has the prefix, this one gets <prefix>_<pid>. */
void series_open(const char *prefix, bool with_pid);

/* Takes <prefix>_<pid>, and numbers from 1. A NULL prefix is the parent's, in a forked child. */
void series_open_child(const char *prefix);

/* Absolute, with any _<pid>. */
const char *series_prefix(void);

/* Sets `chosen` to the next number, and has `fill` write that file. Returns 0 or an errno value, as
 * does `fill`, which is called again if the number turns out to be taken. */
int series_add(uint64_t *chosen, int (*fill)(int file, void *context), void *context);

/* After series_add has succeeded: makes room under HEAP_PROFILE_DISK_LIMIT. */
void series_keep_within_limit(void);

/* Opens the spool, if becoming `user` would shut the process out of the folder: see spool.h. */
void series_open_spool(uid_t user);

/* Whether series_add's failure is one that the spool makes up for. */
bool series_is_shut_out(int error);

/* The same before any attempt. */
bool series_needs_spool(void);

/* Adds the text as the snapshot with the number that series_add has chosen. */
int series_add_to_spool(uint64_t number, const char *text, size_t length, bool is_last);

/* Says how series_add went; a failure only once, until the next success. */
void series_report(int error, const char *reason);

/* Whether this process has written a snapshot. */
bool series_has_begun(void);
