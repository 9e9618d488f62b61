/* Starts and ends a recording in a process that was started without the shim. One thread at a time
 * is stopped, and by a child of the tool, which finishes its step whatever happens to the tool. */
#pragma once

#include "process/attach/image.h"
#include "process/source.h"

struct attachment {
    /* Set these, and zero the rest. */
    struct process process;
    bool trusts_seccomp;

    const char *root;        /* The process's root folder as the tool reaches it; "" if the same. */
    const char *live_folder; /* As the process sees it. */
    uint64_t pause;          /* How long the last start or stop held a thread, in nanoseconds. */

    /* Private. */
    struct image image;
    struct process_ids untimed;
    uint64_t timing_due, timing_gap;
};

/* Finds out all that can be known without touching the process. `live_folder` is the user's choice,
 * or NULL. Errors here and below say what is in the way and what to do, and call the process "it".
 */
struct error *attachment_prepare(struct attachment *attachment, const char *live_folder);

/* `variables` are the shim's, as NAME=VALUE, up to a NULL. It takes the place of a recording whose
 * tool has died. Without an error, `source` is open. */
struct error *attachment_start(struct attachment *attachment, const char *const *variables,
                               struct source *source);

/* For a recording of time. A thread gets its CPU timer at a visit, so this visits each one that was
 * there before the hooks. */
void attachment_time_threads(struct attachment *attachment);

/* Call it now and then, for the threads that could not be stopped harmlessly so far. */
void attachment_time_remaining(struct attachment *attachment);

void attachment_free(struct attachment *attachment);

/* Whether the process still runs the program that was attached to. */
bool attachment_is_current(struct attachment *attachment);

/* Ends the recording, and restores every binding. It is no error if the program has gone. */
struct error *attachment_stop(struct attachment *attachment);
