/* A stop makes epoll_wait, sigtimedwait and semtimedop fail, and the kernel forgets how long they
 * had waited. The scheduler's record of when the thread last ran still tells. */
#pragma once

#include <sys/syscall.h>
#include <sys/user.h>

#include "process/attach/image.h"

/* Older headers lack it. */
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

/* What the scheduler knows of a thread. */
struct timeout_sleep {
    uint64_t last_ran; /* On the clock of its processor; 0 if unknown. */
    uint64_t count;    /* How often it has gone to sleep. */
    int processor;
};

/* Call it just before the stop. */
struct timeout_sleep timeout_observe(pid_t id);

/* When the stopped thread began to wait, on the monotonic clock. It may be too late, never too
 * early, and is the present if nothing is known. */
uint64_t timeout_began(pid_t id, struct timeout_sleep before);

/* When the call in these registers is to time out. 0 if never, or if that cannot be brought about.
 */
uint64_t timeout_deadline(const struct image *image, const struct user_regs_struct *registers,
                          uint64_t began);

/* Changes the call's timeout to the time that is left. */
void timeout_shorten(pid_t id, struct user_regs_struct *registers, uint64_t deadline);
