/* Explains a process's anonymous memory, term by term. What no term explains, and what lies in
 * mappings that no finding judges, is unseen. docs/finding-a-leak.md describes the terms. */
#pragma once

#include "analysis/series/series.h"
#include "profile/runtimes/runtimes.h"

enum term {
    TERM_HEAP,
    TERM_ALLOCATOR, /* Freed memory that it keeps, headers and rounding. */
    TERM_MAPPINGS,
    TERM_STACKS,
    TERM_GLOBALS,
    TERM_FILTERED,
    TERM_PROFILER,
    TERM_UNEXPLAINED,
    TERM_COUNT
};
extern const char *const account_term_names[TERM_COUNT];

/* Why the process is larger than its heap. */
enum account_cause {
    CAUSE_UNKNOWN, /* The run does not tell its RSS. */
    CAUSE_TRACKED, /* It is not, to speak of. */
    CAUSE_FILES,
    CAUSE_ALLOCATOR_HOLDS,
    CAUSE_ALLOCATOR_OVERHEAD,
    CAUSE_OUTSIDE_MALLOC,
    CAUSE_UNEXPLAINED,
    CAUSE_COUNT
};
extern const char *const account_cause_names[CAUSE_COUNT];

/* The unseen mappings that one module made. */
struct maker {
    uint32_t site; /* The largest. */
    double bytes;
};

struct account {
    enum account_cause cause;
    const struct series_point *point; /* NULL with CAUSE_UNKNOWN. */
    /* From the start of the process, or of an attached recording. The terms add up to `bytes`. */
    double bytes, terms[TERM_COUNT];
    double unseen_bytes; /* Without a service's start-up; 0 if it is within the noise. */
    bool is_blind;       /* That is a large part of the growth. */
    bool globals_fill;   /* Most of it is in the modules' data. */
    bool stacks_fill;    /* Or in stacks. */
    double file_bytes;   /* With CAUSE_FILES, their growth. */
    double shared_bytes; /* Growth within shared mappings of a fixed size, which is not unseen. */

    struct maker makers[3]; /* Largest first. */
    size_t maker_count;
    const struct runtime *runtime; /* Whose heap the unseen memory is, or NULL. */

    /* The point with the allocator's latest figures, if they still describe the heap; else NULL. */
    const struct series_point *figures;
    bool interpreter_holds; /* Most of TERM_ALLOCATOR is in its arenas, and not in malloc's. */
};

/* Looks at the run up to `point`. `is_judged` tells of each site whether a finding accounts for its
 * growth, and matters for mappings only. */
struct account account_of(const struct series *series, size_t point, bool is_job,
                          const bool *is_judged);
