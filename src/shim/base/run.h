/* The recording in progress: its settings, identity and clock. Changing them needs the dump lock
 * and the table lock. */
#pragma once

#include "common/options.h"
#include "common/record.h"

#include <limits.h>

struct run {
    bool is_active;
    /* Time is recorded and no scan is asked for, so the heap's recording should change the
     * program's speed as little as it can. */
    bool favours_time;
    bool is_searching;   /* for a leak, by scans, an attach or regions, and not just left on */
    uint32_t generation; /* grows whenever the samples are discarded */
    uint64_t clock_origin, unix_origin;
    /* When the first process of the tree started, or UINT64_MAX in that process itself. */
    uint64_t root_started;
    int64_t options[OPTION_COUNT];
    struct record_run record;
    char live_folder[PATH_MAX];
};

extern struct run run __attribute__((visibility("hidden")));

/* The time since recording began, at `now` on the monotonic clock. */
static inline uint64_t run_elapsed(uint64_t now)
{
    return now > run.clock_origin ? now - run.clock_origin : 0;
}

/* Describes a new recording, from run.options and the number of frames that stacks keep. */
void run_describe(unsigned depth);

/* Reads the command line again, since a worker sets its title after the fork. False if it cannot be
 * read. Needs the dump lock. */
bool run_read_title(void);

/* Gives the run a new identity: this process's. */
void run_identify(void);

/* When this process started. It is looked up when first needed, to keep fork cheap. */
uint64_t run_process_start(void);

/* Whether that process still runs. `started` may be 0 for unknown. */
bool run_is_alive(int pid, uint64_t started);
