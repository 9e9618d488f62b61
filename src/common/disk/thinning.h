/* Which of a tree's snapshots to give up when they take too much room. Ended workers and earlier
 * runs go first, but some stay for as long as the others have enough snapshots for a trend. */
#pragma once

#include "common/disk/ledger.h"
#include "common/retention.h"
#include "common/series_store.h"

enum { THINNING_ARCHIVE_SIZE = 31 };

struct thinning_file {
    uint64_t order; /* private */
    struct series_head head;
    uint64_t bytes;
    bool has_pid_in_name;
    char archive[THINNING_ARCHIVE_SIZE]; /* ".old-TIME" for an earlier run's, else "" */
};

struct thinning_series {
    uint64_t order; /* those that are worth least come first */
    const struct thinning_file *last;
    struct retention_entry *kept; /* a `number` is an index of files */
    size_t count;
    unsigned role;
};

struct thinning {
    struct thinning_file *files;
    size_t file_count;
    /* Room for `file_count` each. */
    struct retention_entry *entries;
    struct thinning_series *series;

    bool (*is_alive)(int pid, uint64_t started);
    /* Returns 0 or an errno value. */
    int (*remove)(const struct thinning_file *file);

    /* Results. */
    uint64_t bytes;
    struct ledger_thinned thinned;

    /* Private. */
    size_t series_count;
    uint64_t worker_bytes;
};

/* Deletes files until they take at most `target`. Only to get under `limit`, which is larger, does
 * a series lose its first. The last of the first process, and of one that runs, always stays. */
void thinning_run(struct thinning *thinning, uint64_t target, uint64_t limit);
