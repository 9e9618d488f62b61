/* Runs one program so that, from outside, the caller seems to be that program: signals, stops and
 * the way it ends all pass through. It shares the caller's process group and terminal, and gets
 * its environment, descriptors, signal mask and dispositions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/error.h"

/* Call it before opening any file, so that none takes the place of a closed standard stream. */
void child_reserve_streams(void);

/* After it, the caller has none of the program's descriptors but stderr. After an error, `status`
 * is what a shell would exit with. */
struct error *child_start(char *const *words, pid_t *pid, int *status);

/* Passes signals on for up to this long. Returns whether the program has ended. It calls
 * `before_ending`, unless NULL, ahead of a signal that ends the program, or asks it to end. */
bool child_wait(uint64_t nanoseconds, void (*before_ending)(void));

/* The rest need a program that has ended. */

/* Waits up to this long for a signal, and passes it to a daemon that the program has left. Of the
 * terminal's signals only Ctrl-C and Ctrl-\ are passed, since a daemon reads the others as orders.
 * Returns the signal that was passed, or 0. */
int child_pass_to_daemon(pid_t daemon, uint64_t nanoseconds, void (*before_ending)(void));

bool child_was_killed(void);
bool child_has_succeeded(void);

/* "was killed by SIGSEGV (Segmentation fault)". Interned. */
const char *child_ending(void);

/* From now on, a signal that asks the caller to quit makes it end as the program did. */
void child_allow_interrupts(void);

/* Dies of the program's signal, or returns the status to exit with. */
int child_pass_on_ending(void);

/* For a process that the caller forks, which has no part in passing signals on. */
void child_disown(void);
