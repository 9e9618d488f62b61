/* Takes snapshots of a program and its descendants from outside, on a schedule that stretches with
 * each one's age, and turns the live profile of any that dies into a last snapshot.
 * Times are nanoseconds on the monotonic clock. */
#pragma once

#include "series/missing.h"
#include "series/scanner.h"
#include "series/series_file.h"

/* Tells one `heapsamp run`'s descendants from another's. */
#define COLLECTOR_MARK_VARIABLE "HEAPSAMP_RUN"

struct collector_plan {
    const char *folder; /* Of live profiles. */
    const char *prefix; /* Absolute. */
    const char *mark;   /* The program's value of COLLECTOR_MARK_VARIABLE. */
    size_t snapshots;   /* How many to gather of each process; may be 0. */
    size_t most_kept;   /* HEAP_PROFILE_KEEP */
    /* Only under `run`. */
    pid_t program, wrapper;
    bool expects_children; /* To be profiled, so that one that is not is missing. */
    struct doorbell *bell;
    procfs_opener *opener;
};

/* One run of one process. */
struct collected_run {
    struct source source; /* Closed once the run is over, but `run` stays. */
    struct series_file_writer writer;
    struct scanned *scanned;
    int handle;         /* For process_wait_status, while the source is open. */
    const char *ending; /* Of one that has died: "was killed by SIGTERM"; NULL if unknown. */
    uint64_t first_seen, last_seen, due;
    uint64_t final_number;     /* The number of the snapshot made after its death, or 0. */
    bool has_exited, has_exec; /* Known only of an attached process. */
    bool has_died, has_warned;
    bool is_fork_of_program; /* With no exec in between. */
};

struct collector;

struct collector *collector_new(const struct collector_plan *plan);

/* Takes over the source of an attached process, whose shim writes no snapshots. Returns its index.
 */
size_t collector_add_attached(struct collector *collector, const struct source *source,
                              const char *prefix);

/* For a process that could not be attached to. */
void collector_add_missing(struct collector *collector, const struct process *process,
                           const char *reason);

void collector_free(struct collector *collector);

/* Does what is due, and returns how long it may be until the next call. */
uint64_t collector_step(struct collector *collector);

/* Adds a snapshot now, if that process is running. */
void collector_take(struct collector *collector, size_t index, struct source_request request);

/* Scans the program for lost blocks, since a signal is about to end it. */
void collector_before_signal(void *collector);

/* For when the program has exited. Returns the pid of the oldest process that is still to be waited
 * for, or 0. That is a fork of the program's in a session of its own, which is how a program makes
 * itself a daemon; or with `takes_any`, any descendant. */
pid_t collector_find_daemon(struct collector *collector, bool takes_any);

/* The program has ended, in the way that `reason` tells. Descendants get a moment to follow. */
void collector_finish(struct collector *collector, const char *reason);

/* NULL after the last. */
const struct collected_run *collector_run(const struct collector *collector, size_t index);

/* The descendants that were seen to run without the profiler. */
const struct missing *collector_missing(const struct collector *collector);

struct collected_series {
    const char *prefix; /* Interned. */
    uint64_t last_number;
    struct series_head last;
};

struct collected_series_list {
    struct collected_series *items; /* A vector. */
    size_t count, capacity;
};

/* Every series that the program and its descendants have left on disk, including those of processes
 * that ended before the collector saw them. */
void collector_list_series(const struct collector *collector, struct collected_series_list *list);
