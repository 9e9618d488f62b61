/* What the variables ask of a time profile, and the file in gperftools' format that CPUPROFILE or
 * ProfilerStart names. After start-up, all of it needs lock_time_session. */
#pragma once

#include "shim/output/cpu_file.h"

#include <limits.h>

extern struct time_settings {
    uint64_t period; /* nanoseconds */
    unsigned depth;
    bool file_is_wall, run_wants_wall, follows_children;
    char variable_path[PATH_MAX]; /* CPUPROFILE, or empty */
    char run_folder[PATH_MAX];    /* where the tool reads the table, or empty */
} time_settings;

extern struct time_file {
    char name[PATH_MAX];       /* absolute; empty if only the tool reads the table */
    char given_name[PATH_MAX]; /* to ProfilerStart */
    bool is_from_variable, adds_pid;
    int pid;
    unsigned toggles; /* how often CPUPROFILESIGNAL has started a recording */
} time_file;

/* Reads where the profile is to go. Returns whether this process descends from the one that the
 * variables were set for. */
bool time_settings_read_variables(void);

/* Reads how to sample. */
void time_settings_read_options(bool complain);

/* The file's path, until the next call. `suffix` follows the pid. */
const char *time_file_path(const char *suffix);

/* Warns if it fails. `totals` may be NULL. */
bool time_file_write(const struct time_table *table, const char *suffix,
                     struct cpu_file_totals *totals);
