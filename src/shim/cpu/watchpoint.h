/* A hardware watchpoint on 32 bits, for the calling thread. Each write to them sends it the signal
 * of cpu_timer.h before its next instruction, so no call is broken. The kernel's event is kept
 * alive by a mapping, and no descriptor stays open. */
#pragma once

#include "shim/cpu/cpu_timer.h"

enum { WATCHPOINT_LIMIT = 4 }; /* the processor's, for each thread */

/* All zero is none. */
struct watchpoint {
    const struct perf_event_mmap_page *ring;
    int process, thread;
};

/* Returns 0 or an errno value. Call it with the thread busy, and from one thread at a time. */
int watchpoint_set(struct watchpoint *point, uintptr_t address, cpu_timer_listener *listener);

/* How many writes it has seen; 0 unless it is the calling thread's. */
uint64_t watchpoint_writes(const struct watchpoint *point);

/* Any thread may call it. */
void watchpoint_clear(struct watchpoint *point);
