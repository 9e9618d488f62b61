/* What a running process's memory is made of, and how it spends its time, as /proc tells them. */
#pragma once

#include <sys/types.h>

#include "common/record.h"

/* Fills in `stacks`, `globals` and `arenas`, from the text of the process's memory map. Returns how
 * much of the shim's own data is in memory. */
uint64_t usage_of_memory(pid_t pid, const char *map, struct record_memory *memory);

/* As the shim measures it at exit, but without the traffic of disks and pipes. */
void usage_of_time(pid_t pid, const char *status, struct record_activity *activity);
