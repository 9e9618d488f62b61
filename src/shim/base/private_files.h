/* A file that the shim opens takes the lowest free descriptor, and another thread may just have
 * closed that one to open it again. So among several threads, files are used by a short-lived
 * thread with a descriptor table of its own. */
#pragma once

#include <stdbool.h>

/* For start-up. From then on, os_with_files (common/os_call.h) runs its work on such a thread,
 * unless the caller is the process's only one. */
void private_files_connect(void);

/* Waits for `work`, which runs on such a thread, with the caller's thread-local data and locks. It
 * has descriptors to use when the program has none left, and no stderr. Returns false, having done
 * nothing, if there can be no such thread. */
bool private_files_run(void (*work)(void *), void *context);

/* Gives one of the shim's own threads such a table for good. */
void private_files_take(void);

/* For the debug build: whether a file may be opened here. It may if no such thread could be had. */
bool private_files_are_unnoticed(void);
