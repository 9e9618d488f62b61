/* A second, idle process in the caller's process group. Nothing in a signal says whether it was
 * sent to one process or to a whole group, but in the second case the relay gets it too.
 *
 * It also does what the caller cannot: wakes it when the program is continued, and kills the
 * program when the caller is killed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct signal_relay {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* Call it with all signals blocked. Without the resources, there is no relay. */
void signal_relay_start(struct signal_relay *relay, pid_t program);

/* Whether it has had this signal since it was last asked. */
bool signal_relay_saw(struct signal_relay *relay, int signal);

/* While `wanted`, it sends the caller SIGCONT whenever the program is not stopped. */
void signal_relay_continue_caller(struct signal_relay *relay, bool wanted);

void signal_relay_stop(struct signal_relay *relay);
