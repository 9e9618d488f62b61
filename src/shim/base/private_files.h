/* Runs a function with a descriptor table of its own, so that it can neither disturb the program's
 * descriptors nor be disturbed through them, and has some to use when the program has none left. */
#pragma once

#include <stdbool.h>

/* Waits for `work`, which runs on a short-lived thread but with the caller's thread-local data and
 * locks. Returns false, having done nothing, if there can be no such thread. Needs the dump lock.
 */
bool private_files_run(void (*work)(void *), void *context);
