/* The program's seccomp filters. The shim keeps a copy of each that it sees installed, and runs its
 * own system calls through the copies first. So it makes none that a filter would punish. */
#pragma once

#include "common/seccomp_filter.h"

/* Makes the copies the guard of OS_CALL. */
void seccomp_start(void);

/* Whether the program has installed a filter since start-up, on any thread. */
bool seccomp_has_own_filter(void);

/* Whether the process began under a filter, as Docker's or systemd's, whose rules we cannot read.
 * The first call looks in /proc, and says yes if it cannot. */
bool seccomp_has_inherited_filter(void);

/* Whether the parent is under the same filters, which must then allow a new process. One call at a
 * time. */
bool seccomp_has_let_parent_fork(void);

/* Whether the kernel could read `program`, which the functions below need. */
bool seccomp_is_readable(const struct sock_fprog *program);

/* Whether the same filter is already known to bind every thread. */
bool seccomp_has_copy(const struct sock_fprog *program);

/* Call it before the kernel gets the filter, and seccomp_withdraw with its result if the kernel
 * then rejects it. */
unsigned seccomp_add(const struct sock_fprog *program, bool is_for_all_threads);
void seccomp_withdraw(unsigned id);
