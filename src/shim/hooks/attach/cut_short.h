/* Stopping a thread with ptrace cuts some system calls short: a long write returns early, and a
 * socket's timeout starts over. This makes such a call go on as if nothing had happened. */
#pragma once

#include <stdint.h>
#include <sys/user.h>

/* Changes the registers of the thread that has been stopped, which is the caller. `waited` is as in
 * struct attach_request. */
void cut_short_mend(struct user_regs_struct *registers, uint64_t waited);
