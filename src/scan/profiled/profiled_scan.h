/* A whole scan of a process that runs under the shim, whether the tool makes it or the process. */
#pragma once

#include "scan/profiled/samples.h"
#include "target/procfs.h"

/* Large, so it belongs in scratch memory. Set the members up to `owner`, and zero the rest. */
struct profiled_scan {
    struct scratch *scratch;
    const struct procfs_files *files;
    size_t page_size;
    uintptr_t guide_address;
    uint64_t run, time, expected_blocks;
    enum scan_cause cause;
    bool follows_signal;
    bool shows_contents;                /* even if the guide does not ask for them */
    bool has_waiter;                    /* the guide's is waiting for this scan */
    const struct scan_result *previous; /* or NULL */
    /* For a shim that has no record of blocks, which is one that was attached. It lists them
     * another way, and completes `guide`. May be NULL. */
    struct heap *(*open_heap)(void *context, struct profiled_scan *job);
    void *heap_context;
    /* As the target's. It may set `procfs.target.is_gone` or `scan.must_hurry`. */
    void (*yield)(void *owner);
    void *owner;

    struct guide guide;
    struct procfs procfs;
    struct scan scan;
    struct samples samples;
    struct scan_result *result; /* its times and checksum are left to the caller */
};

enum scan_failure profiled_scan_run(struct profiled_scan *job);

/* Adds the shim's own memory, which points to blocks without holding them. */
void profiled_scan_list_shim(struct target *target, const struct guide *guide, span_set *memory);
