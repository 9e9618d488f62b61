/* The thread that writes the timer's and the signal's snapshots, also while the program is idle.
 * It exists only if one of those triggers is set. Call these with no lock held. */
#pragma once

#include <stdbool.h>

/* Takes the signal in run.options, unless the program already handles it. */
void dump_thread_handle_signal(void);

/* Says so if the program has since taken the signal for itself. */
void dump_thread_check_signal(void);

void dump_thread_start(void);
void dump_thread_stop(void);

/* Ends the thread, so that the kernel no longer counts it, and returns whether to call
 * dump_thread_resume. That starts another, with the caller's user and seccomp filters. */
bool dump_thread_pause(void);
void dump_thread_resume(void);

/* In a forked child, which has no such thread. */
void dump_thread_forget(void);
