/* Threads that libc does not know of. So it goes on treating a program with one thread as such, and
 * nothing is allocated or locked to start one. They block every signal. Of libc they may call only
 * what keeps no state for each thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero is one that has never run. Its memory is kept for the next start. */
struct raw_thread {
    char *memory;
    uint32_t running; /* the kernel clears it at the thread's end */
    int id;
};

/* For start-up: the size of each thread's static TLS. Without it no thread can be started. */
void raw_thread_set_tls_size(size_t size);

enum raw_thread_tls { RAW_THREAD_ZEROED_TLS, RAW_THREAD_COPIED_TLS /* from the caller's */ };

/* Returns 0 or an errno value. The thread must not be running. */
int raw_thread_start(struct raw_thread *thread, void (*work)(void *), void *context,
                     enum raw_thread_tls tls);

/* Waits until the kernel no longer counts the thread, at most `timeout` nanoseconds unless that is
 * 0. Returns whether it has ended. */
bool raw_thread_join(struct raw_thread *thread, uint64_t timeout);

static inline bool raw_thread_is_running(const struct raw_thread *thread)
{
    return __atomic_load_n(&thread->running, __ATOMIC_ACQUIRE);
}

/* Runs `work` on a thread that borrows the caller's TLS, and waits for its end. Returns false if
 * there can be no such thread. */
bool raw_thread_run(void (*work)(void *), void *context, char *stack_top);
