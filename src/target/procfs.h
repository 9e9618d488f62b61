/* A running process as a target, through its files in /proc. It may be the caller's own.
 *
 * Memory comes from /proc/PID/mem and not process_vm_readv, which would unshare a forked child's
 * pages and wait for userfaultfd. */
#pragma once

#include "target/target.h"

/* Opened early, these outlast the process's change of user and its seccomp filters, but not an
 * exec.
 */
struct procfs_files {
    int pid;          /* 0 for the caller */
    int maps, memory; /* `memory` may be the read end of a pipe instead */
    int pages;        /* pagemap, or -1: then `maps` is smaps, which tells a little of the same */
    int pipe;         /* the write end, or -1 */
};

/* Opens /proc/ID/mem for a caller that may not, or returns minus an errno value. */
typedef int procfs_opener(int id);

/* Returns 0 or an errno value. `opener` may be NULL. */
int procfs_open(struct procfs_files *files, int pid, procfs_opener *opener);

/* A process that has changed its user may not open its own memory, and passes it through a pipe. */
int procfs_open_self(struct procfs_files *files, size_t page_size);

void procfs_close(struct procfs_files *files);

enum { PROCFS_PAGE_ENTRIES = 512 };

struct procfs {
    struct target target;
    const struct procfs_files *files;
    struct captured_thread waiter; /* a thread that waits for the reader, if its id is not 0 */
    bool waiter_has_run;           /* for the owner to set */
    bool is_too_sparse;            /* without pagemap, too much that is absent would be read */

    SCRATCH_ARRAY(char) maps_text;
    uint64_t switches; /* of all threads */
    struct {
        uintptr_t first, count;
        uint64_t entries[PROCFS_PAGE_ENTRIES];
    } pages;
};

void procfs_start(struct procfs *procfs, const struct procfs_files *files, struct scratch *scratch,
                  size_t page_size);
