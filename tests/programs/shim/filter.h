/* Confines the process with a seccomp filter. */
#ifndef FILTER_H
#define FILTER_H

#include "../hazards/hazard.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { MOST_LISTED = 500 };

/* The listed calls get one answer, and all others another. libseccomp goes through `syscall`. */
static inline void confine(const int *calls, int count, unsigned listed, unsigned others,
                           int by_syscall)
{
    static struct sock_filter rules[2 * MOST_LISTED + 2];
    struct sock_filter *rule = rules;
    *rule++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (int i = 0; i < count; i++) {
        *rule++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], 0, 1);
        *rule++ = (struct sock_filter)BPF_STMT(BPF_RET, listed);
    }
    *rule++ = (struct sock_filter)BPF_STMT(BPF_RET, others);
    struct sock_fprog filter = {rule - rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    if (by_syscall)
        CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
    else
        CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

#endif
