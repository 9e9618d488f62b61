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

/* The place of the scan's result, of which `size` bytes can be touched; or NULL. Making it ready
 * `is_for_writing` spoils what was there. */
struct scan_result *live_file_scan_result(size_t size, bool is_for_writing);

/* Takes the name away. The mapping stays until live_file_unmap. */
void live_file_unlink(void);
void live_file_unmap(void);

/* For a child forked by a signal handler in the middle of an update, which must have somewhere to
 * finish that is not the parent's file. */
void live_file_make_private(void);
