/* Scans the processes of a run for lost blocks, on threads of its own: now and then, on request,
 * and as each one exits. Only one thread may call these functions. */
#pragma once

#include "common/scan/doorbell.h"
#include "process/outside_scan.h"

struct scanner;

/* One process. */
struct scanned;

struct scanner *scanner_new(struct doorbell *bell, procfs_opener *opener);
void scanner_free(struct scanner *scanner);

/* Keeps a copy of `source`, which must stay open until scanner_remove. */
struct scanned *scanner_add(const struct source *source);

/* Starts a scan of the process if one is due. */
void scanner_poll(struct scanner *scanner, struct scanned *scanned);

/* A signal is about to end the process. Waits up to a second for a scan of it. */
void scanner_before_signal(struct scanner *scanner, struct scanned *scanned);

/* Abandons its scan, if one is under way. `scanned` may be NULL. */
void scanner_remove(struct scanner *scanner, struct scanned *scanned);
