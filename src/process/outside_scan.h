/* Scans a profiled process for lost blocks from outside, and leaves the result in its live profile.
 */
#pragma once

#include "process/source.h"
#include "target/procfs.h"

/* Returns false if the memory of the source's process may not be read. `opener` may be NULL. */
bool outside_scan_open(const struct source *source, procfs_opener *opener,
                       struct procfs_files *files);

struct profiled_scan;

/* Adds names to a scan's result before that is published. */
struct outside_namer {
    void (*name)(void *context, struct profiled_scan *job);
    void *context;
    /* For an attached process: as in struct profiled_scan. */
    struct heap *(*open_heap)(void *context, struct profiled_scan *job);
};

/* Another thread may set `must_stop` at any time. */
struct outside_scan {
    const struct source *source;
    const struct procfs_files *files;
    enum scan_cause cause;
    uint64_t hurry_at; /* on the monotonic clock, or 0 */
    bool must_stop;
    struct outside_namer namer;
    bool shows_contents;
};

/* Any thread may call it. */
enum scan_failure outside_scan_run(struct outside_scan *request);

/* Works out the allocator's figures, for a process that cannot ask for them without a thread of
 * ours. */
void outside_scan_measure(const struct source *source, const struct procfs_files *files);

/* Sets one of the tool's members of struct live_scan. */
#define OUTSIDE_SCAN_SET(source, member, value)                                                    \
    outside_scan_set(source, offsetof(struct live_scan, member), value)
void outside_scan_set(const struct source *source, size_t offset, uint64_t value);

/* For `dump --reach`. Where this tool may not read the process, it asks `heapsamp run` or the
 * process itself to scan. */
struct error *outside_scan_now(const struct source *source, struct outside_namer namer,
                               bool shows_contents);
