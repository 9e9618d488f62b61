/* The two working processes of `heapsamp run`. The wrapper is the program's parent: it passes
 * signals on, ends as the program did, and does little else. Its other child, the gatherer, scans,
 * takes snapshots and prints the summary. So the program runs on if that work crashes or runs out
 * of memory. */
#pragma once

#include <sys/types.h>

#include "common/scan/doorbell.h"
#include "util/error.h"

struct gatherer_ending {
    char words[128]; /* "exited with status 0" */
    bool was_killed, has_succeeded;
};

/* For the wrapper, before it starts the program, which learns of the bell from the environment. */
struct error *gatherer_prepare(struct doorbell **bell);

/* For the wrapper, after child_start. Runs `gather` in a new process, and again if that dies.
 * Returns once the program has ended and the gatherer too, and tells whether that finished its
 * work. */
bool gatherer_supervise(void (*gather)(void *context), void *context);

/* The rest is for the gatherer. */

/* Waits at most that long, or until the bell has a ring that has not been heard. Before a signal
 * that is likely to end the program is passed on, it calls `before_signal`. Returns NULL while the
 * program runs. */
const struct gatherer_ending *gatherer_wait(uint64_t nanoseconds,
                                            void (*before_signal)(void *context), void *context);

/* After the program's end, the wrapper passes signals to this process instead; 0 is none. Returns
 * false once the user has pressed Ctrl-C twice, and wants to wait no longer. */
bool gatherer_stay_with(pid_t daemon);

/* All files are written, so the user may now cut the rest short. */
void gatherer_allow_interrupts(void);

/* A procfs_opener. Under Yama, only the program's ancestors may open its memory, so the wrapper
 * does. */
int gatherer_open_memory(int id);
