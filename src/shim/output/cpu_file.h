/* Writes a time table in gperftools' binary format. For one caller at a time. */
#pragma once

#include "common/time_table.h"

struct cpu_file_totals {
    uint64_t samples, bytes;
};

/* Writes the wall-clock time if `is_wall`, and else the CPU time. Returns 0 or an errno value. */
int cpu_file_write(const char *path, const struct time_table *table, bool is_wall,
                   struct cpu_file_totals *totals);

/* The same in one step, so that the process may be killed at any moment. It leaves alone a path
 * that is not a plain file's only name, and gives up in silence. */
void cpu_file_replace(const char *path, const struct time_table *table, bool is_wall);

/* Makes the file empty, to learn early whether it can be written. Returns the same. */
int cpu_file_create(const char *path);
