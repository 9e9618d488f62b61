/* Asks a running process to scan itself for lost blocks. A program that allocates notices the
 * request. In one that does not, the tool has a thread call the shim. */
#pragma once

#include "process/source.h"

/* Scans now, and waits until the live profile holds the result. The error says why there is none.
 */
struct error *scan_request_now(const struct source *source);

/* Waits, briefly, only until the process has been copied. */
void scan_request_before_signal(const struct source *source);

/* Starts the scan that is overdue in a process that has changed since the last, and then fallen
 * idle. Returns false if that cannot be done, now or later. */
bool scan_request_if_overdue(const struct source *source);

/* The copy of a process that has died may still be at work. Waits for it. */
void scan_request_wait(const struct source *source);
