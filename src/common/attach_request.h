/* How the tool talks to a shim that it has loaded into a running process. It has a thread call
 * ATTACH_ENTRY with the address of an attach_request, and reads the answer from the same place. */
#pragma once

#include <linux/filter.h>
#include <stdint.h>
#include <sys/user.h>

#define ATTACH_ENTRY "heapsamp_attach"

/* Stands for the last slash in the name given to dlopen. The shim's constructor gets no other word
 * of who is loading it, and must leave the process alone until the request comes. */
#define ATTACH_NAME_MARK "/././"

enum { ATTACH_VERSION = 2, ATTACH_MOST_FILTERS = 32, ATTACH_MOST_FILTER_STEPS = 32768 };

enum attach_action { ATTACH_START, ATTACH_STOP };

enum attach_status {
    ATTACH_OTHER_VERSION, /* the request was left as it was */
    ATTACH_DONE,
    ATTACH_BUSY,   /* try again */
    ATTACH_TAKEN,  /* the recording is that of the tool in `owner` */
    ATTACH_FAILED, /* `messages` says why */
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
    struct attach_owner tool, replaces;
    struct user_regs_struct registers; /* the thread's; the shim mends a call that was cut short */
    struct attach_answer answer;
    char variables[12288]; /* terminated NAME=VALUE entries, and an empty one */

    /* The process's seccomp filters, one after the other. A length of 0 ends the list. */
    uint16_t filter_lengths[ATTACH_MOST_FILTERS];
    struct sock_filter filter_steps[ATTACH_MOST_FILTER_STEPS];
};
