/* How the tool talks to a shim that it has put into a running process. It has a thread call
 * ATTACH_ENTRY with the address of an attach_request, and reads the answer from the same place. */
#pragma once

#include <linux/filter.h>
#include <stdint.h>
#include <sys/user.h>

#define ATTACH_ENTRY "heapsamp_attach"

enum {
    ATTACH_VERSION = 4,
    ATTACH_MOST_SAVED_POINTERS = 1 << 16,
    ATTACH_MOST_FILTERS = 32,
    ATTACH_MOST_FILTER_STEPS = 32768,
    ATTACH_MOST_INDIRECT = 32,
    /* The entry runs on a stack of this size, which lies just below the request. */
    ATTACH_STACK_SIZE = 256 << 10,
    /* The loader has given the shim no thread-local storage. That lies instead at this offset from
     * the thread pointer, in a part of glibc's tcbhead_t that is unused and kept for its size. */
    ATTACH_TLS_OFFSET = 0x80,
    ATTACH_TLS_SIZE = 512,
};

/* The shim changes a saved pointer with `lock cmpxchg %rdx, (%rdi)`, and a nop that marks it. If
 * another thread has just unmapped the word, the tool lets the shim go on after these bytes. */
#define ATTACH_EXCHANGE_CODE 0x071f0f17b10f48f0

enum attach_action {
    ATTACH_START,
    ATTACH_STOP,
    /* Starts the calling thread's CPU timer. Samples need a signal stack, which only the thread
     * itself can set. */
    ATTACH_TIME_THREAD,
};

enum attach_status {
    ATTACH_OTHER_VERSION, /* the request was left as it was */
    ATTACH_DONE,
    ATTACH_BUSY,           /* try again */
    ATTACH_TAKEN,          /* the recording is that of the tool in `owner` */
    ATTACH_FAILED,         /* `messages` says why */
    ATTACH_SECOND_COPY,    /* another tool's copy of the shim was started first */
    ATTACH_UNKNOWN_LOADER, /* its lock was not found */
};

/* A tool's process. */
struct attach_owner {
    uint64_t pid, started;
};

struct attach_answer {
    uint32_t status;
    int32_t pid;
    uint64_t run;
    struct attach_owner owner;
    char messages[2048]; /* lines that would have gone to stderr */
};

struct attach_request {
    /* These two keep their places in every version. */
    uint32_t version, size;

    uint32_t action;
    uint32_t saved_pointer_count;
    uint32_t thread_id_offset; /* from the thread pointer */
    /* For a new copy of the shim: its pointers that still lead to an indirect function's resolver.
     */
    uint64_t indirect[ATTACH_MOST_INDIRECT];
    uint64_t waited; /* nanoseconds, if the stop has made a wait fail; else 0 */
    struct attach_owner tool, replaces;
    struct user_regs_struct registers; /* the thread's; the shim mends a call that was cut short */
    uint64_t stack_pointer;            /* among them, under one name for every machine */
    struct attach_answer answer;
    char variables[12288]; /* terminated NAME=VALUE entries, and an empty one */

    /* The process's seccomp filters, one after the other. A length of 0 ends the list. */
    uint16_t filter_lengths[ATTACH_MOST_FILTERS];
    struct sock_filter filter_steps[ATTACH_MOST_FILTER_STEPS];

    /* The addresses of words in the heap and on stacks that are to be rebound too. */
    uint64_t saved_pointers[ATTACH_MOST_SAVED_POINTERS];
};
