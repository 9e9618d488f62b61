/* Turns samples into time. A sample says where a thread is; how much time that stands for comes
 * from the thread's own clock. So totals are true at any rate that the kernel can manage. */
#pragma once

#include "common/time_table.h"
#include "shim/stack/frame.h"
#include "shim/time/timed_threads.h"

struct time_filter {
    int (*passes)(void *argument); /* or NULL */
    void *argument;
};

/* The table of the recording in progress, or NULL. */
extern struct time_table *accounts_table __attribute__((visibility("hidden")));

/* Begins a recording. It and the next two need lock_timed_threads. */
void accounts_begin(struct time_table *table, struct time_filter filter);
void accounts_open(struct timed_thread *thread);

/* Charges what the thread has spent since its last sample. */
void accounts_settle(struct time_table *table, struct timed_thread *thread);

/* Ends the recording and settles every thread. Returns whether all have let go of the table. */
bool accounts_end(bool has_wall);

/* A CPU sample of the calling thread, in a signal handler. Returns the thread's CPU time in this
 * recording. */
uint64_t accounts_add_running(struct timed_thread *thread, const ucontext_t *context,
                              bool is_in_shim);

/* The site for a thread that is blocked under `stack`, which may be NULL. */
uint32_t accounts_blocked_site(struct time_table *table, struct timed_thread *thread,
                               const struct unwind_stack *stack);

/* Looks up the thread's name again if it may have changed, and returns its entry. */
uint32_t accounts_thread_entry(struct time_table *table, struct timed_thread *thread);

void accounts_note_elapsed(struct time_table *table);

/* The CPU time of the whole process in this recording. */
uint64_t accounts_process_cpu(void);
