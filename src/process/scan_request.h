/* Asks a running process to scan itself for lost blocks. A program that allocates notices the
 * request. In one that does not, the tool has a thread call the shim. */
#pragma once

#include "process/source.h"

/* Scans now, and waits until the live profile holds the result. */
struct error *scan_request_now(const struct source *source);

/* Asks for a scan, and waits briefly until the process has made the copy that runs it. */
void scan_request_before_signal(const struct source *source);

/* Starts the periodic scan of a process that has changed since its last scan, but is now too idle
 * to start the next. Returns false if the process cannot be woken. */
bool scan_request_if_overdue(const struct source *source);

/* Waits for a scan that has outlived its process. */
void scan_request_wait(const struct source *source);
