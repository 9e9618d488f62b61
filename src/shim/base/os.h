/* The kernel's clocks, memory, futexes and threads, on the terms of common/os_call.h. */
#pragma once

#include "common/os_call.h"

/* Lets the clocks skip the kernel. `clock_gettime` is the vDSO's, or NULL. */
void os_use_fast_clock(void *clock_gettime);
uint64_t os_now(void);        /* monotonic nanoseconds */
uint64_t os_now_coarse(void); /* the same clock, cheaper and up to a tick behind */
uint64_t os_unix_time(void);

int os_pid(void);
size_t os_page_size(void);

/* Zeroed private memory, or NULL. */
void *os_map(size_t size);
/* The same for memory that will all be used, which is cheaper to fault in at once. */
void *os_map_resident(size_t size);
void os_unmap(void *address, size_t size);
uint64_t os_mapped_bytes(void);

/* Whether the aligned word at `address` can be read. */
bool os_is_readable(uintptr_t address);

/* Sleeps while `*word` is `expected`, at most `timeout` nanoseconds unless that is 0.
 * Returns false if the time ran out. */
bool os_wait(uint32_t *word, uint32_t expected, uint64_t timeout);
void os_wake(uint32_t *word);

/* Runs `work` on a new thread that has the caller's thread-local data, and waits for its end.
 * Returns false if there can be no such thread. */
bool os_run_thread(int (*work)(void *), void *context, char *stack_top);
