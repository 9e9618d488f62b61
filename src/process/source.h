/* An open live profile. It stays readable after its process has ended. */
#pragma once

#include "process/live_reader.h"

#define SOURCE_ANY_OWNER ((uid_t)-1)

enum source_state {
    SOURCE_RUNNING,
    SOURCE_CLOSED, /* By a clean exit, an exec or HeapProfilerStop, or the file was deleted. */
    SOURCE_DIED,   /* The process is gone, and wrote no exit snapshot. */
};

struct source {
    int file;
    char *path; /* NULL while the source is not open. */
    uid_t owner;
    struct record_run run;
    struct process process; /* Its pid is 0 if the process has not been seen running. */
};

struct source_request {
    const char *reason; /* NULL for the usual one. */
    /* With any but RECORD_NO_TRIGGER, the snapshot stands in for one that the shim would write. */
    enum record_trigger trigger;
    uint64_t number;
    uint64_t tree;  /* In place of the run's own, unless it is 0. */
    uint64_t death; /* When the process died, on the monotonic clock, if the caller saw it. */
    /* Scans the process once its counts have been read, so that the wait is no part of its history.
     * It must leave out blocks that were born after `until`. May be NULL. */
    void (*scan)(void *context, const struct source *source, uint64_t until);
    void *context;
};

struct source_snapshot {
    char *text; /* The caller frees it. */
    size_t size;
    enum live_gap gap;
};

/* Opens a regular, private file of the caller's. Root may also open one of `other_owner`'s. */
struct error *source_open(const char *path, uid_t other_owner, struct source *source);
void source_close(struct source *source);

enum source_state source_state(const struct source *source);

struct error *source_take_snapshot(const struct source *source,
                                   const struct source_request *request,
                                   struct source_snapshot *snapshot);

/* Nanoseconds since the running process began to record. */
uint64_t source_elapsed(const struct source *source, const struct live_header *header);

/* A descriptor for writing, or -1. */
int source_reopen(const struct source *source);
struct error *source_write(const struct source *source, size_t offset, const void *bytes,
                           size_t size);

/* Deletes the file of a process that is gone. */
void source_remove(const struct source *source);

/* The user's name, or "user 1000". Interned. */
const char *source_user_name(uid_t user);
