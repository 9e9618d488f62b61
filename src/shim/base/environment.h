/* The variables: reading them, and the mark by which a profiled process's descendants know it. */
#pragma once

#include "common/options.h"

#include <stddef.h>

/* The value, or NULL. Works before libc has started. Under setuid there are no variables. */
const char *environment_get(const char *name);

/* An option's present value, or its default. With `complain`, a bad one gets a line on stderr. */
int64_t environment_option(enum option_id id, bool complain);

/* From now on the shim sees these variables, and not the program's: terminated NAME=VALUE entries,
 * and an empty one. They must stay where they are. */
void environment_replace(const char *entries);

/* Whether a boolean option is on, for a choice that comes before the options are read. */
bool environment_is_set(enum option_id id);

/* Fills run.options. With `complain`, a bad value or a misspelt name gets a line on stderr. */
void environment_read_options(bool complain);

struct environment_lineage {
    const char *prefix;    /* absolute, with the MPI rank */
    uint64_t root_started; /* of a child: when the first process of its tree did */
    uint64_t tree;         /* see record_run; 0 if the prefix is not from the environment */
    bool is_child, needs_pid;
    /* Its stderr is not the first process's, so a parent may be reading it as output. */
    bool is_redirected;
};

/* Where HEAPPROFILE or CPUPROFILE, which must be set, puts this process's files. */
struct environment_lineage environment_find_lineage(enum option_id id);

/* Marks this process as the first of its tree. Call it only after libc has started. */
void environment_mark_root(enum option_id id);

struct environment_array {
    char **entries;
    size_t count;
};

/* The longer array that marking made, if any. The program may store its own pointers there. */
struct environment_array environment_moved_array(void);
