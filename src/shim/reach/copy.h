/* A copy of the process, made while its threads are stopped. It is a child that sends no signal,
 * and that only a wait with __WALL or __WCLONE sees. Needs the dump lock. */
#pragma once

#include "shim/reach/pause.h"

/* Has `work` run in a copy, with every signal blocked and no descriptor open. The caller holds the
 * table lock, and has added itself to `process`. If the process `is_ending`, an ordinary child will
 * do where there can be no other. */
enum scan_obstacle copy_start(struct paused_process *process, bool is_ending,
                              void (*work)(void *context), void *context);

/* Whether there is a copy that has not ended. One that has is waited for. */
bool copy_is_running(void);

void copy_kill(void);

/* In a forked child, whose sibling it is. */
void copy_forget(void);
