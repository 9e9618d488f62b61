/* The threads whose time can be recorded. A record never moves, and is used again after its thread
 * has ended. Adding and removing need lock_timed_threads; looking does not. */
#pragma once

#include "shim/base/signal_stack.h"
#include "shim/stack/frame.h"

#include <stdbool.h>
#include <stdint.h>

/* What one recording knows of a thread. Sites and the entry are offsets in its table. */
struct thread_account {
    uint64_t cpu_at_start, cpu_charged; /* readings of its CPU clock */
    uint64_t wall_owed;                 /* spent running, and due to its next CPU sample */
    uint64_t cpu_when_blocked;          /* while its clock reads this, `blocked_site` stands */
    uint32_t running_site, blocked_site;
    uint32_t entry, serial, name_generation;
    bool is_filtered_out;
};

struct timed_thread {
    int32_t id;           /* 0 while the record is free */
    uint32_t is_sampling; /* its handler is using the table */
    bool is_adopted;      /* it was found running, so nothing will tell of its end */
    struct cpu_timer *timer;
    uintptr_t routine;     /* where it started, or 0 */
    bool has_signal_stack; /* Under attach it is asked anew at each visit. */
    struct signal_stack signal_stack;
    struct sleeper sleeper;
    struct timed_thread *next_free;
    struct thread_account account;
} __attribute__((aligned(64)));

/* These return NULL if there is no memory. The first also lends the thread a signal stack, unless
 * the shim is attached, when that waits for the thread's timer. */
struct timed_thread *timed_threads_add_self(uintptr_t routine);
struct timed_thread *timed_threads_adopt(int id);

void timed_threads_remove(struct timed_thread *thread);

/* The calling thread's, or NULL if it was given none. */
struct signal_stack *timed_threads_signal_stack(void);

/* The calling thread's record, or NULL. */
struct timed_thread *timed_threads_self(void);

/* Steps through the records in use. `*place` starts at 0. */
struct timed_thread *timed_threads_next(uint32_t *place);

/* Calls `visit` for each thread of libc's that has no record. */
void timed_threads_for_unknown(void (*visit)(int id));

/* An address within libc's descriptor of the thread, or 0. */
uintptr_t timed_threads_descriptor(int id);

/* The reading of a thread's CPU clock, or 0 if the thread has ended. 0 is the calling thread. */
uint64_t timed_threads_cpu(int id);

/* In a forked child: frees every record. Signal stacks stay with their threads. */
void timed_threads_forget(void);
