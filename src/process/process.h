/* What /proc says about another process, and the clocks to compare it with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "common/units.h"
#include "util/vector.h"

struct process {
    pid_t pid, parent;
    pid_t inner_pid;  /* In its own pid namespace. */
    uid_t user;       /* Effective. */
    uint64_t started; /* Clock ticks since boot. With the pid, it identifies the process. */
    bool is_stopped;
    char name[16];
};

NAMED_VECTOR(process_list, struct process);

/* 0 if the text is not a pid. */
pid_t process_parse_pid(const char *text);

/* False if there is no such process, or it has ended. A thread's id stands for its process. */
bool process_read(pid_t pid, struct process *process);

/* Reads it again. False, with nothing changed, if it has ended or another has its pid. */
bool process_refresh(struct process *process);

/* The same, but false also for a dying process, which lets go of its program before it is gone. */
bool process_runs_program(struct process *process);

/* Its command line, or the title that it has written over that. Interned; empty if unknown. */
const char *process_title(pid_t pid);

/* A descriptor for process_wait_status, or -1. */
int process_open_handle(pid_t pid);

/* How a process that is no child of the caller's has ended, as wait would give it; or -1. /proc
 * tells until its parent has collected it, and from Linux 6.15 `handle` does after that. */
int process_wait_status(const struct process *process, int handle);

/* "exited with status 0", "was killed by SIGSEGV (Segmentation fault)". Interned. */
const char *process_describe_ending(int wait_status);

void process_list_children(pid_t parent, struct process_list *children);

/* All of /proc/PID/NAME and a zero byte, for the caller to free; or NULL, with errno set.
 * `size` may be NULL. */
char *process_file(pid_t pid, const char *name, size_t *size);

/* The first number after `key` in /proc/PID/status, or 0. A thread's id gives its own. */
uint64_t process_status_number(pid_t pid, const char *key, int base);

/* Ids of threads, processes or descriptors. The caller frees them. */
NAMED_VECTOR(process_ids, pid_t);
void process_list_threads(pid_t pid, struct process_ids *threads);

/* The names in a folder, such as /proc, that are numbers. False if it cannot be read. */
bool process_list_numbers(const char *path, struct process_ids *numbers);

/* The value that a variable had when the process started, interned; NULL if unset or unreadable. */
const char *process_variable(pid_t pid, const char *name);

/* Whether it is known to be in another namespace of this kind ("mnt", "time") than the caller. */
bool process_has_own_namespace(pid_t pid, const char *kind);

/* Seconds since it started. */
double process_age(const struct process *process);

/* Nanoseconds. */
uint64_t process_clock(clockid_t clock);

static inline uint64_t process_now(void)
{
    return process_clock(CLOCK_MONOTONIC);
}

/* If memory runs out, the kernel is then to end the caller, and not the program that it watches. */
void process_offer_to_oom_killer(void);
