/* How long the program's threads have run, and how long they have waited for a core. A zeroed one
 * has seen no thread. */
#pragma once

#include <sys/types.h>

#include "util/map.h"

struct core_times {
    uint64_t running, waiting;
};

struct core_wait {
    struct core_times total;
    struct map running, waiting; /* Each thread's latest reading. */
};

/* Adds what the thread has done since it was last read. */
void core_wait_read(struct core_wait *wait, pid_t thread);

/* The share of waiting since `total` was `earlier`; negative if the kernel has told nothing. */
double core_wait_share(const struct core_wait *wait, struct core_times earlier);

void core_wait_free(struct core_wait *wait);
