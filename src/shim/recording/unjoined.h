/* Charges the stack of a thread that has ended, and has been neither joined nor detached, to the
 * code that created it. Every function takes the table lock itself. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* Names the present call path, for unjoined_add; 0 if it cannot. `origin` is as for unwind_begin.
 */
uint64_t unjoined_find_creator(const void *origin);

/* A thread calls it as it ends. */
void unjoined_add(uint64_t creator);

/* Call it after the thread has been joined or detached. */
void unjoined_remove(pthread_t thread);

/* A thread is charged only after a moment, in which most are joined. This charges the rest. */
void unjoined_flush(void);

/* Call it before pthread_detach, after which the thread may be gone. */
void unjoined_note_detach(pthread_t thread);
