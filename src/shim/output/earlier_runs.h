/* What other runs have left under a prefix. Needs the dump lock. */
#pragma once

#include <stdbool.h>

/* Moves the snapshots of ended processes, children's included, to <prefix>.old-<time>/, or deletes
 * them. Those of this process count as ended unless `keep_own`, since exec keeps the pid.
 * Returns false, having changed nothing, if the prefix belongs to a process that still runs. */
bool earlier_runs_clear(const char *prefix, bool delete, bool keep_own);

enum earlier_runs_owner {
    EARLIER_RUNS_NOBODY, /* there is no such file */
    EARLIER_RUNS_THIS,
    EARLIER_RUNS_SIBLING, /* another process of this tree, whose files are never moved */
    EARLIER_RUNS_OTHER,
};

enum earlier_runs_owner earlier_runs_owner_of(const char *snapshot);
