/* A second, idle process in the caller's process group. Nothing in a signal says whether it was
 * sent to one process or to a whole group, but in the second case the witness gets it too.
 *
 * It also does what the caller cannot: wakes it when the program is continued, and kills the
 * program when the caller is killed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct signal_witness {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* Call it with all signals blocked. Without the resources, there is no witness. */
void signal_witness_start(struct signal_witness *witness, pid_t program);

/* Whether it has had this signal since it was last asked. */
bool signal_witness_saw(struct signal_witness *witness, int signal);

/* While `wanted`, it sends the caller SIGCONT whenever the program is not stopped. */
void signal_witness_continue_caller(struct signal_witness *witness, bool wanted);

void signal_witness_stop(struct signal_witness *witness);
