/* A page that `heapsamp run` shares with all its processes. Through it one of them has the tool
 * look at once, with no signal and no descriptor. A process can write to it, so the tool takes it
 * only as a hint. */
#pragma once

#include "common/os_call.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The path under /proc of a memory file, which has this name. */
#define DOORBELL_VARIABLE "HEAPSAMP_DOORBELL"
#define DOORBELL_NAME "heapsamp-doorbell"

enum { DOORBELL_EXECS = 128 };

/* A program that is about to run. If it cannot be profiled, it may end before the tool looks. */
struct doorbell_exec {
    int32_t pid; /* 0 while the slot is free, and -1 while it is being filled */
    int32_t parent;
    bool has_preload, has_prefix; /* in its environment */
    char program[374], command[128];
};

struct doorbell {
    /* A robust mutex that the tool holds, so the kernel marks it however the tool ends. */
    union {
        pthread_mutex_t mutex;
        uint32_t word;
    } presence;
    uint32_t rings;      /* a futex */
    uint32_t heard;      /* the tool has looked at every process since this many rings */
    uint32_t news;       /* a futex, which changes after that and after each scan at exit */
    uint32_t has_left;   /* the program has ended, and the tool scans no more */
    uint32_t has_failed; /* the part that scans is gone for good, and nobody is to take over */
    uint32_t exec_count; /* raised after a slot has been filled */
    struct doorbell_exec execs[DOORBELL_EXECS];
};

static inline bool doorbell_is_attended(const struct doorbell *bell)
{
    return bell && __atomic_load_n(&bell->presence.word, __ATOMIC_RELAXED) & FUTEX_TID_MASK &&
           !__atomic_load_n(&bell->has_left, __ATOMIC_RELAXED);
}

/* For `rings` or `news`. Returns the new count. */
static inline uint32_t doorbell_raise(uint32_t *count)
{
    uint32_t raised = __atomic_add_fetch(count, 1, __ATOMIC_SEQ_CST);
    OS_CALL(SYS_futex, count, FUTEX_WAKE, INT32_MAX);
    return raised;
}

/* Until the count is no longer `seen`, or the time is over. */
static inline void doorbell_wait(uint32_t *count, uint32_t seen, uint64_t nanoseconds)
{
    const struct timespec limit = {(time_t)(nanoseconds / 1000000000),
                                   (long)(nanoseconds % 1000000000)};
    OS_CALL(SYS_futex, count, FUTEX_WAIT, seen, &limit);
}
