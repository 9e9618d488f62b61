/* Where threads spend their weight, be it bytes or samples, over a moving window.
 *
 * A thread's hot frame is the deepest one, reached from the root by one chain of calls, under which
 * lies most of its weight (55%). Threads with the same chain form a group. A zeroed window is
 * empty. */
#pragma once

#include "profile/paths.h"
#include "util/vector.h"

struct hot_sample {
    double time, weight;
    uint64_t thread;
    const char *thread_name; /* Interned, or NULL. */
    uint32_t path;
};

struct hot_window {
    VECTOR(struct hot_sample) samples;
};

struct hot_thread {
    uint64_t id;
    const char *name;
};

#define HOT_NO_PATH UINT32_MAX

struct hot_group {
    /* The chain, with the hot frame as its leaf; HOT_NO_PATH if not even a root has most.
     * The leaf has no line if the weight is spread over several lines of its function. */
    uint32_t path;
    double weight, total; /* Under the hot frame, and all of these threads'. */
    VECTOR(struct hot_thread) threads;
};

NAMED_VECTOR(hot_groups, struct hot_group);

enum hot_order { HOT_BY_WEIGHT, HOT_BY_THREADS };

/* Keeps only the samples with `start` < time <= `end`. */
void hot_frames_slide(struct hot_window *window, double start, double end);

/* Replaces the contents of `groups`. Their chains are added to `paths`, which the samples index. */
void hot_frames_find(const struct hot_window *window, struct paths *paths, enum hot_order order,
                     struct hot_groups *groups);

void hot_frames_free(struct hot_groups *groups);
