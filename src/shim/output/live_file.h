/* The file behind the live profile: see common/live_layout.h. Needs the table lock. */
#pragma once

#include "common/live_layout.h"

/* NULL when there is no file. It moves when the file grows. */
extern struct live_header *live_file __attribute__((visibility("hidden")));

/* Makes the file with a zeroed header, and thins out those of dead processes.
 * Returns 0 or an errno value. */
int live_file_create(void);

/* Makes the first `size` bytes safe to write, which a full tmpfs would answer with SIGBUS. */
bool live_file_reserve(uint64_t size);

/* For a scan's copy, which a full tmpfs may kill: room for a result, apart from the last one.
 * Afterwards the copy may use only the first page of `live_file`. */
struct scan_result *live_file_place_scan(uint64_t size, uint64_t *offset);

/* Takes the name away. The mapping stays until live_file_unmap. */
void live_file_unlink(void);
void live_file_unmap(void);

/* For a child forked by a signal handler in the middle of an update, which must have somewhere to
 * finish that is not the parent's file. */
void live_file_make_private(void);
