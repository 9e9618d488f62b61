/* The CPU timers of the process's threads, which fire on every tick. */
#pragma once

#include <stdbool.h>

/* The signal with which glibc cancels threads. It lets no program block, wait for, ignore or handle
 * it, so every thread is sampled and every other signal stays the program's. */
enum { TIMERS_SIGNAL = 32 };

/* Starts a timer for the calling thread, whose signals carry `tag`. The result, which may be NULL,
 * is for timers_end. */
int *timers_start(void *tag);
void timers_end(int *timer);

/* The signal's handler calls these around its work. */
void timers_enter_handler(void);
void timers_leave_handler(void);

/* Ends every timer for good, and waits for the handlers that are running. */
void timers_end_all(void);

/* A forked child inherits no timer. */
void timers_reset_after_fork(void);
