/* Starting and stopping the recording of time, and following threads, fork, exec and exit. Until
 * CPUPROFILE, `heapsamp run` or ProfilerStart asks for it, each function only tests a flag. */
#pragma once

#include "shim/time/accounts.h"

/* Starts recording if the variables ask for it. Call it once libc has started. A second call does
 * nothing. */
void time_session_construct(void);

/* Returns false if time is being recorded already, or cannot be. */
bool time_session_start(const char *path, struct time_filter filter);

/* For the thread that an attach has borrowed. The first starts recording if the tool's variables
 * ask for it. The second returns false if it must be tried again. */
void time_session_attach(void);
bool time_session_detach(void);

/* For a thread that an attach has borrowed, whose own stack pointer is `sp`. The first returns
 * false if it should be tried again. The second must end every visit. */
bool time_session_time_self(uintptr_t sp);
void time_session_discard_signals(void);

/* Both write the file. They are safe in a signal handler, and do nothing in a vfork child. */
void time_session_stop(void);
void time_session_flush(void);

/* Stops for good, and says why if that ends a recording. */
void time_session_give_up(const char *why);

struct time_session_state {
    uint64_t unix_time, samples;
};

/* Returns whether time is being recorded, and only then fills in the rest. */
bool time_session_describe(struct time_session_state *state, char *path, size_t size);

/* Whether a new thread must call the next function before its start routine. */
bool time_session_wants_threads(void);
void time_session_add_thread(uintptr_t routine);

/* Around a call that the wall-clock thread would make fail, or would escape. */
bool time_session_pause_thread(void);
void time_session_resume_thread(void);

/* These are safe in a signal handler, and the second in a vfork child. */
void time_session_after_fork(void);
void time_session_before_exec(void);

/* How much address space ending the time profile would free, at most. */
uint64_t time_session_bytes(void);
