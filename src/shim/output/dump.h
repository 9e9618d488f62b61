/* Taking snapshots. Each function takes the dump lock itself, and does nothing when not recording.
 */
#pragma once

#include "common/record.h"

#include <sys/types.h>

/* Writes the next file of the series. With no `reason`, the trigger's own is given. */
void dump_snapshot(enum record_trigger trigger, const char *reason);

/* The process is about to become `user`, or with SPOOL_ANY_USER to change its root. Makes sure that
 * its snapshots still get out. */
void dump_before_confinement(uid_t user);

/* The spool does not outlast an exec, so this says that the next program will be missing. */
void dump_before_exec(void);

/* Writes one snapshot if the timer or a signal asks for it. */
void dump_due(bool on_dump_thread);

/* Writes those still asked for and the last one, and ends the run. It is safe in a signal handler,
 * even one that interrupted the shim. */
void dump_final(void);

/* A snapshot's text in memory from malloc, or NULL. */
char *dump_to_string(void);

/* With no dump thread, the timer and signal are served when the program allocates. */
void dump_set_unattended(bool unattended);
bool dump_is_unattended(void);
