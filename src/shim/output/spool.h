/* Writes to the spool: see common/disk/spool_layout.h. Needs the dump lock. */
#pragma once

#include "common/disk/spool_layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* For `user` below: the process is about to change its root. */
#define SPOOL_ANY_USER ((uid_t)-1)

/* Maps the spool of `prefix`, unless `user` could write to its folder anyway. Forks share it. */
void spool_open(const char *prefix, uid_t user);

bool spool_is_open(void);

/* Adds a snapshot of this run. `entry` has its size, number, pid and has_ended. It makes room by
 * giving up ended processes' snapshots, and then by thinning. Call it within os_with_files. Returns
 * 0 or an errno value. */
int spool_add(struct spool_entry entry, const char *text);
