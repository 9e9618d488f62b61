/* Keeps the snapshots of a tree of processes, and those of earlier runs in the prefix's archives
 * (PREFIX.old-TIME), within HEAP_PROFILE_DISK_LIMIT. Whoever writes one, shim or tool, calls this,
 * so no process is in charge. A file counts, and may be deleted, only if it has the name that it
 * was written under, and inside the tree's id or, in an archive, any tree's. One call at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DISK_LIMIT_PASSED                                                                          \
    "the latest snapshots of %s alone take more than HEAP_PROFILE_DISK_LIMIT; raise it"

struct disk_limit {
    const char *prefix; /* absolute, without a child's _PID */
    uint64_t tree;
    uint64_t bytes; /* 0 for no limit */

    void *(*map)(size_t size); /* zeroed memory, or NULL */
    void (*unmap)(void *memory, size_t size);
    bool (*is_alive)(int pid, uint64_t started);
    void (*show_progress)(void); /* called for each file; may be NULL */
};

/* Accounts for the snapshot that has just been put at `path`, and makes room for the next. Returns
 * false if the files that cannot be given up pass the limit. */
bool disk_limit_add(const struct disk_limit *limit, const char *path);
