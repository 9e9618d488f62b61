/* Takes snapshots of a program and its descendants from outside, on a schedule that stretches with
 * each one's age, and turns the live profile of any that dies into a last snapshot.
 * Times are nanoseconds on the monotonic clock. */
#pragma once

#include "series/series_file.h"

/* Tells one `heapsamp run`'s descendants from another's. */
#define GATHER_MARK_VARIABLE "HEAPSAMP_RUN"

struct gather_plan {
    const char *folder; /* Of live profiles. */
    const char *prefix; /* Absolute. */
    const char *mark;   /* The program's value of GATHER_MARK_VARIABLE. */
    size_t snapshots;   /* How many to gather of each process; may be 0. */
    size_t most_kept;   /* HEAP_PROFILE_KEEP */
    pid_t program;
};

/* One run of one process. */
struct gather_member {
    struct source source; /* Closed once the run is over, but `run` stays. */
    struct series_file_writer writer;
    uint64_t first_seen, last_seen, due;
    uint64_t last_words; /* The number of the snapshot made after its death, or 0. */
    bool has_died, has_warned;
};

struct gather;

struct gather *gather_new(const struct gather_plan *plan);
void gather_free(struct gather *gather);

/* Does what is due, and returns how long it may be until the next call. */
uint64_t gather_step(struct gather *gather);

/* The program has ended, in the way that `reason` tells. Descendants get a moment to follow. */
void gather_finish(struct gather *gather, const char *reason);

/* NULL after the last. */
const struct gather_member *gather_member(const struct gather *gather, size_t index);

struct gather_series {
    const char *prefix; /* Interned. */
    uint64_t last_number;
    struct series_head last;
};

struct gather_series_list {
    struct gather_series *items; /* A vector. */
    size_t count, capacity;
};

/* Every series that the program and its descendants have left, also of those too brief to be seen.
 */
void gather_list_series(const struct gather *gather, struct gather_series_list *list);
