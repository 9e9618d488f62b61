/* A thread that ptrace has stopped. `status` is what waitpid said of it. */
#pragma once

#include "target/target.h"

struct thread_stop {
    int task;
    int signal; /* that came before the stop, and is passed on */
};

struct thread_stop thread_stop_of(int task, int status);
void thread_stop_end(struct thread_stop stop);

/* Reads its registers. A stop fails some calls, such as epoll_wait, and has others go on as
 * restart_syscall, which a filter may answer by killing the process. Those are made to start again
 * instead. */
void thread_stop_read(int pid, int task, int status, struct target_thread *thread);

/* Whether the thread is under seccomp. */
bool thread_stop_has_filter(int pid, int task);
