/* A thread's part in the experiments: its timer, its samples, and what it does around each call
 * that may wake or wait for another thread. Nothing here changes errno. */
#pragma once

#include "shim/base/signal_stack.h"

#include <stdbool.h>
#include <stdint.h>

/* Once for each process, before the region is set. Returns false if it cannot take part. */
bool threads_prepare(void);

/* Starts the calling thread's timer. `served` is its creator's threads_served(). A thread that was
 * not started this way starts at its first call of threads_before. */
void threads_start(int64_t served);
int64_t threads_served(void);

/* The calling thread's, or NULL if it takes no part. */
struct signal_stack *threads_signal_stack(void);

/* In a forked child, which inherits no timer. */
void threads_restart_after_fork(void);

/* Ends every timer for good, and waits for the samples that are being taken. */
void threads_stop_sampling(void);

/* Settles the thread's delays before a call that may wake another. `call` is its return address.
 * Returns the time, or 0 if the thread takes no part. */
uint64_t threads_before(const void *call);

/* The same before a call that may block. Its result is for threads_after_wait. */
uint64_t threads_before_wait(const void *call);

/* `was_woken` is true if a thread of the program ended the wait, and not a timeout or the world. */
void threads_after_wait(const void *call, uint64_t began, bool was_woken);
