/* Stops one thread of another process at a point where it can call the loader, and where it will
 * not notice the stop. A thread that is blocked in a harmless call is best. Otherwise running ones
 * are stopped for an instant each, until one is found outside the allocator. A breakpoint would be
 * quicker, but outlives a tool that is killed, and then kills the process. */
#pragma once

#include "process/attach/image.h"
#include "process/attach/sandbox.h"

struct safe_point_search {
    struct image *image;
    const struct sandbox *sandbox;
    uint64_t deadline; /* On the monotonic clock. */

    /* Called at every stop, safe or not. An error ends the search. */
    struct error *(*inspect)(struct remote_thread *thread, void *context);
    /* Called at a safe point. An error ends the search, and so does setting `*is_done`. */
    struct error *(*visit)(struct remote_thread *thread, void *context, bool *is_done);
    void *context;

    /* Results. */
    bool is_outdated; /* The process has ended, or replaced its program. */
    uint64_t pause;   /* The longest time that a thread was held, in nanoseconds. */
};

struct error *safe_point_find(struct safe_point_search *search);
