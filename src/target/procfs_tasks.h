/* The part of procfs.h that reads threads and descriptors. */
#pragma once

#include "common/proc_text.h"
#include "target/target.h"

/* `pid` is 0 for the caller. */
void procfs_tasks_path(char *path, size_t size, int pid, const char *name);

/* The id of a thread that still has the process's memory, or 0. */
int procfs_tasks_find_living(int pid);

/* False unless the thread is blocked in the kernel. */
bool procfs_tasks_read_call(int pid, int task, struct proc_text_call *call);

struct procfs_activity {
    uint64_t switches; /* changes whenever a thread has run, started or ended */
    bool is_running, is_dying, is_listed;
};

/* Sums up all threads but `waiter` and the profiler's own. With a `target`, it also lists them. */
struct procfs_activity procfs_tasks_read(int pid, const struct captured_thread *waiter,
                                         struct target *target);

/* The words in epoll sets and timers and, unless the process is the caller, in pipes. */
void procfs_tasks_kernel_words(int pid, void (*visit)(void *context, uintptr_t word),
                               void *context);
