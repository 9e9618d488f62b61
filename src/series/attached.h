/* The processes of one `heapsamp attach`: those that were named and their descendants, present and
 * future. Each is attached to by itself, since a child of fork lets go of its parent's recording.
 * Their snapshots go through one collector. */
#pragma once

#include "common/options.h"
#include "process/attach/attachment.h"
#include "process/family.h"
#include "series/collector.h"
#include "series/loader.h"
#include "series/outside_triggers.h"

struct attached_process {
    struct attachment attachment;
    struct outside_triggers triggers;
    size_t member;        /* The collector's index. */
    uint64_t older_bytes; /* Its anonymous memory in RAM, at the attach. */
    bool is_named;        /* By the user. */
    bool is_recording;
};

struct attached {
    /* Set these, and zero the rest. */
    struct process_list named;
    const struct collector_plan *plan;
    struct loader *loader;               /* Learns where the processes' binaries are. */
    const char *variables[OPTION_COUNT]; /* For the shim, by option; NULL leaves one unset. */
    struct outside_triggers triggers;
    const char *live_folder; /* The user's choice, or NULL. */
    bool with_children, trusts_seccomp, uses_pid, deletes_earlier;
    bool scans; /* For lost blocks and holders, before it detaches. */
    bool (*is_stopping)(void);
    /* Gives the value of TIME_TABLE_VARIABLE for a process, or NULL. */
    struct error *(*time_variable)(const char *root, const char *folder, uid_t user,
                                   const char **value);

    struct collector *collector;
    VECTOR(struct attached_process) processes; /* In the order of attaching. */
    uint64_t longest_pause;                    /* Nanoseconds. */

    /* Private. */
    uint64_t scanning_time;
    struct family family;
    struct map state_of_pid;
};

/* Attaches to all that there are now. One that refuses becomes a missing process. It is an error
 * only if all do. */
struct error *attached_start(struct attached *attached);

/* Follows new descendants, and takes the snapshots that are due. Returns false once all the named
 * processes have ended or run another program. `*wait` is the time until the next call. */
bool attached_step(struct attached *attached, uint64_t *wait);

/* Takes the last snapshots, and restores every process. The error is of the first that could not
 * be restored. */
struct error *attached_finish(struct attached *attached);

/* After that, what became of a process: "runs on, without the profiler". */
const char *attached_ending(const struct attached *attached, struct attached_process *process);

void attached_free(struct attached *attached);

/* "process 12 (nginx)". Interned. */
const char *attached_name(const struct process *process);
