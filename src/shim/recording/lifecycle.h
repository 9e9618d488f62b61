/* Starting and stopping a recording, fork, exec and exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LIFECYCLE_READY = 1, LIFECYCLE_MALLOC = 2, LIFECYCLE_MMAP = 4 };

/* Once recording, it lies in a page that the kernel zeroes in a forked child,
 * so that we notice also the forks that run no handlers. */
extern uint32_t *lifecycle_word __attribute__((visibility("hidden")));

uint32_t lifecycle_catch_up(void);

static inline uint32_t lifecycle_read_word(void)
{
    return __atomic_load_n(__atomic_load_n(&lifecycle_word, __ATOMIC_ACQUIRE), __ATOMIC_ACQUIRE);
}

static inline bool lifecycle_is_idle(void)
{
    return lifecycle_read_word() == LIFECYCLE_READY;
}

/* What is being recorded. Call it before using the tables. */
static inline uint32_t lifecycle_mode(void)
{
    uint32_t mode = lifecycle_read_word();
    return __builtin_expect(mode != 0, 1) ? mode : lifecycle_catch_up();
}

/* Starts recording if HEAPPROFILE asks for it. It needs nothing of libc's, which may not have
 * started. */
void lifecycle_start_from_environment(void);

/* The rest of start-up, for the library's constructor. */
void lifecycle_construct(void);

/* HeapProfilerStart and HeapProfilerStop. */
/* With a NULL prefix it records only for measured regions, and writes no file. */
void lifecycle_start(const char *prefix);
bool lifecycle_has_files(void);
void lifecycle_stop(void);

/* After a stop, when the hooks will get no more calls. It lets go of the live profile's memory, and
 * of the libraries, whose unloading would go unseen. Python's stays, since its allocators may
 * still lead through ours. */
void lifecycle_detach(void);

/* Starts a forked child's dump thread. Call it once every fork handler has run. A second call does
 * no harm. */
void lifecycle_after_fork(void);

/* Writes the last snapshot. Safe in a signal handler, and in a vfork child, where it does nothing.
 */
void lifecycle_exit(void);

/* Writes a snapshot unless the process is a mere wrapper, and removes the live profile. Returns
 * whether to bring that back should the exec fail. */
bool lifecycle_before_exec(void);
void lifecycle_exec_failed(void);
