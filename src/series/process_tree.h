/* The processes that belong to one `heapsamp run` or `attach`: which live profiles and files are
 * theirs, which of them is a daemon, and which run without the profiler. */
#pragma once

#include "series/missing.h"
#include "series/scanner.h"
#include "series/series_file.h"
#include "util/vector.h"

#define COLLECTOR_SHORTEST_SNAPSHOT_GAP (20 * MILLISECOND)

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

struct process_tree {
    struct collector_plan plan;
    uint64_t program_started; /* In ticks since boot. Nothing older can be a descendant. */
    VECTOR(struct collected_run) members;
    VECTOR(size_t) open;      /* Indexes of those whose run goes on. */
    struct map member_of_run; /* An index plus 1, or a mark for a stranger's run. */
    struct map member_of_pid; /* The index of the latest, plus 1. */
    struct missing missing;
};

struct collected_series {
    const char *prefix; /* Interned. */
    uint64_t last_number;
    struct series_head last;
};

NAMED_VECTOR(collected_series_list, struct collected_series);

/* Takes over the source. `prefix` must be interned. */
void process_tree_add(struct process_tree *tree, const struct source *source, const char *prefix);

/* Under `run`, looks for new descendants, with the profiler or without. */
void process_tree_find_new(struct process_tree *tree);

/* The run that a process began last, or NULL. Each exec begins one. */
struct collected_run *process_tree_latest(const struct process_tree *tree, pid_t pid);

/* As collector_find_daemon, among the members that are known now. */
pid_t process_tree_oldest_daemon(const struct process_tree *tree, bool takes_any);

/* As collector_list_series. */
void process_tree_list_series(const struct process_tree *tree, struct collected_series_list *list);

/* At the end: counts as missing the programs that the shim saw started without the profiler, and
 * that were gone before any search. */
void process_tree_add_brief_missing(struct process_tree *tree);
