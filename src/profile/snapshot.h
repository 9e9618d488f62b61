/* What a heapsamp snapshot says about its process. docs/internals/snapshot-format.md defines each
 * field. Unknown numbers are 0 unless noted, and unknown strings NULL. Strings are interned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/reach.h"
#include "util/vector.h"

enum { SNAPSHOT_VERSION = 1, SNAPSHOT_BIRTH_BUCKETS = 16, SNAPSHOT_LIFETIME_BUCKETS = 8 };

struct progress_point {
    const char *kind, *name;
    int64_t count;
};

#define SNAPSHOT_SHORTEST_LIFETIME 1e-5 /* The first bucket's end; each next is 10 times that. */

/* How the process spent its life. A snapshot at exit tells, and one from outside tells most. */
struct activity_record {
    double age, cpu, queued;
    int64_t waits, preemptions, disk_bytes, pipe_bytes, peak_rss;
    bool listens;
};

struct memory_record {
    int64_t rss, anonymous, shared, swap, profiler, threads;
    int64_t stacks, globals, arenas, shared_size; /* Known only from outside. */
    int64_t filtered; /* Not in the file: the live bytes that filters left out. */
};

struct snapshot {
    int64_t version; /* 0 if the profile is not one heapsamp snapshot. */
    const char *run, *trigger, *reason, *command;
    const char *missing; /* Why the process could not be profiled, in a snapshot without rows. */
    int64_t pid, parent, started, number;
    double elapsed, forked;
    struct {
        const char *mode, *unwinder;
        int64_t interval, max_interval, samples, depth;
        bool exact, records_malloc, records_mmap;
        bool records_aside;   /* Mappings, but outside the totals. See struct site. */
        const char *unhooked; /* An allocator whose blocks are not seen. */
        bool is_attached;     /* Blocks from before the recording are unknown. */
    } sampling;
    struct {
        int64_t samples, frees, shortened, snapshots, modules, hooks;
        const char *cause; /* "disk" or "fork"; NULL for a want of memory. */
    } drops;
    struct memory_record memory;
    struct {
        const char *name;
        int64_t allocated, held; /* -1 in a snapshot that lacks them. */
        double elapsed;
    } allocator;
    struct {
        int64_t bytes;
        double elapsed;
    } peak;
    struct activity_record activity;
    struct scan_summary scan;
    struct {
        int64_t limit, snapshots, bytes, processes;
    } thinned; /* Not in the file: what the disk limit has cost its whole tree of processes. */
    /* Of the runtime whose frames and small objects were recorded, or NULL. */
    const struct script_rules *scripts;
    double birth_width;
    VECTOR(struct progress_point) progress;
};

/* Whether blocks of any size and number may be missing from it. */
static inline bool snapshot_lacks_blocks(const struct snapshot *snapshot)
{
    return snapshot->drops.samples || snapshot->drops.hooks || snapshot->sampling.unhooked;
}
