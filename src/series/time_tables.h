/* Gathers the time tables (common/time_table.h) that a program and its children leave in folders,
 * into one profile of CPU time and one of wall-clock time. */
#pragma once

#include <sys/types.h>

#include "profile/profile.h"

enum time_kind { TIME_CPU, TIME_WALL, TIME_KINDS };

struct time_tables;

struct time_tables *time_tables_new(void);

/* Gives a folder for tables within `parent`, which only `owner` may use. It is made if need be. */
struct error *time_tables_folder(struct time_tables *tables, const char *parent, uid_t owner,
                                 const char **path);

/* Reads and removes the tables of processes that have ended. It is cheap to call often. */
void time_tables_sweep(struct time_tables *tables);

/* Reads the rest, warns of what the samples lack, and returns how many tables there were. */
size_t time_tables_finish(struct time_tables *tables);

/* Call it after time_tables_finish. The profile is not symbolized, and belongs to `tables`. */
struct profile *time_tables_profile(struct time_tables *tables, enum time_kind kind);

/* How many threads a sample's label stands for, and whether they were idle. */
struct time_label {
    size_t threads;
    bool is_idle;
};
struct time_label time_tables_label(const struct time_tables *tables, const char *label);

/* Also removes the folders. NULL is allowed. */
void time_tables_free(struct time_tables *tables);
