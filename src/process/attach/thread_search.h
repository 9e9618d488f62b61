/* Finds a thread of another process that will not notice being borrowed. One that is blocked in a
 * harmless call is best, and otherwise one that runs. */
#pragma once

#include "process/attach/sandbox.h"

struct thread_search {
    struct image *image;
    const struct sandbox *sandbox;
    uint64_t deadline; /* On the monotonic clock. */
    pid_t parent;      /* The search ends if the caller's is no longer this process. */

    /* An error ends the search, and so does setting `*is_done`. */
    struct error *(*visit)(struct borrowed_thread *thread, void *context, bool *is_done);
    void *context;

    uint64_t pause; /* The result: the longest time that a thread was held, in nanoseconds. */
};

/* Visits each thread in `ids` that can be stopped harmlessly now, and replaces with 0 those whose
 * visit is done or that have ended. */
struct error *thread_search_visit_each(struct thread_search *search, pid_t *ids, size_t count);

/* After either, the caller should exit, which lets go of any thread that did not answer. */
struct error *thread_search_run(struct thread_search *search);
