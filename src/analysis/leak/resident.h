/* Explains the part of a process's resident memory that its sites do not. */
#pragma once

#include "analysis/leak/series.h"

enum resident_cause {
    RESIDENT_UNKNOWN, /* The run does not tell its RSS. */
    RESIDENT_TRACKED, /* The sites account for it, or there is too little to explain. */
    RESIDENT_FILES,
    RESIDENT_ALLOCATOR_HOLDS,
    RESIDENT_ALLOCATOR_OVERHEAD,
    RESIDENT_OUTSIDE_MALLOC,
    RESIDENT_UNEXPLAINED,
    RESIDENT_CAUSES
};
extern const char *const resident_cause_names[RESIDENT_CAUSES];

struct resident {
    enum resident_cause cause;
    double untracked_bytes; /* By how much RSS outgrew the sites. */
    bool is_change;         /* Since the first snapshot, and not since the start. */

    /* The point with the allocator's latest figures, if they still describe the heap; else NULL. */
    const struct series_point *figures;
};

/* Looks at the run up to `point`. */
struct resident resident_explain(const struct series *series, size_t point);
