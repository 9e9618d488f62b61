/* Stopping a thread with ptrace cuts some system calls short: epoll_wait fails with EINTR, and a
 * long write returns early. This makes such a call go on as if nothing had happened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

/* Changes the registers of a thread that has just been stopped. Returns false if the call's timeout
 * has to start over, because it did not come through hooks/timed_waits.c. */
bool interrupted_call_repair(struct user_regs_struct *registers, uintptr_t thread_pointer);
