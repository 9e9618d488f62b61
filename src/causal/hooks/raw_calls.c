/* The system calls that programs make by number: futexes, and seccomp filters. */
#include "causal/hooks/hook.h"
#include "causal/region.h"
#include "causal/threads.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Declared with all their arguments, so that they can end in a jump: after clone or vfork there
 * may be no frame to return to. */
HOOK long on_syscall(long number, long a, long b, long c, long d, long e,
                     long f) __asm__("syscall");
HOOK int on_prctl(int option, long b, long c, long d, long e) __asm__("prctl");

/* From now on the library makes no call that the filter would punish. */
static __attribute__((noinline)) long confine(long number, long a, long b, long c)
{
    bool is_strict = number == SYS_prctl ? b == SECCOMP_MODE_STRICT : a == SECCOMP_SET_MODE_STRICT;
    bool is_filter = number == SYS_prctl ? b == SECCOMP_MODE_FILTER : a == SECCOMP_SET_MODE_FILTER;
    const struct sock_fprog *filter = (const struct sock_fprog *)c;
    is_filter = is_filter && seccomp_is_readable(filter);
    /* The return from a sample's handler is a system call too. */
    if (is_filter && !seccomp_filter_allows(filter, SYS_rt_sigreturn, (long[OS_ARGUMENTS]){0}))
        threads_stop_sampling();
    bool is_for_all_threads = number == SYS_seccomp && b & SECCOMP_FILTER_FLAG_TSYNC;
    unsigned id = is_filter ? seccomp_add(filter, is_for_all_threads) : 0;
    bool was_busy = thread_enter();
    long result = NEXT(syscall)(number, a, b, c, 0, 0, 0);
    if (is_filter && result < 0)
        seccomp_withdraw(id);
    /* Strict mode forbids even the clocks, so the thread takes no further part. */
    thread_leave(was_busy || (is_strict && result == 0));
    return result;
}

/* Rust's locks and channels, and C++'s futures and atomic waits, come this way. */
static __attribute__((noinline)) long use_futex(const void *call, long a, long b, long c, long d,
                                                long e, long f)
{
    int operation = (int)b & FUTEX_CMD_MASK;
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET && operation != FUTEX_LOCK_PI) {
        threads_before(call);
        return NEXT(syscall)(SYS_futex, a, b, c, d, e, f);
    }
    uint64_t began = threads_before_wait(call);
    long result = NEXT(syscall)(SYS_futex, a, b, c, d, e, f);
    threads_after_wait(call, began, result == 0);
    return result;
}

long on_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_futex)
        return use_futex(CALLER, a, b, c, d, e, f);
    if (region && (number == SYS_seccomp || (number == SYS_prctl && a == PR_SET_SECCOMP)))
        return confine(number, a, b, c);
    return NEXT(syscall)(number, a, b, c, d, e, f);
}

int on_prctl(int option, long b, long c, long d, long e)
{
    if (region && option == PR_SET_SECCOMP)
        return (int)confine(SYS_prctl, option, b, c);
    return NEXT(prctl)(option, b, c, d, e);
}
