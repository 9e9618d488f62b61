/* The file behind the live profile: see common/live_layout.h. Needs the table lock. */
#pragma once

#include "common/live_layout.h"

/* NULL when there is no file. It moves when the file grows. */
extern struct mirror_header *mirror_file __attribute__((visibility("hidden")));

/* Makes the file with a zeroed header, and thins out those of dead processes.
 * Returns 0 or an errno value. */
int mirror_file_create(void);

/* Makes the first `size` bytes safe to write, which a full tmpfs would answer with SIGBUS. */
bool mirror_file_reserve(uint64_t size);

/* Takes the name away. The mapping stays until mirror_file_unmap. */
void mirror_file_unlink(void);
void mirror_file_unmap(void);

/* For a child forked by a signal handler in the middle of an update, which must have somewhere to
 * finish that is not the parent's file. */
void mirror_file_make_private(void);
