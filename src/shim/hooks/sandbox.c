/* prctl and syscall, through which a program confines itself with seccomp. */
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/dump.h"
#include "shim/output/dump_thread.h"
#include "shim/output/scan.h"
#include "shim/recording/time_session.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

static long pass_on(long number, const long *words)
{
    if (number == SYS_prctl)
        return next.prctl((int)words[0], words[1], words[2], words[3], words[4]);
    return next.syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

static bool allows_files(const struct sock_fprog *program)
{
    const long ANY_FILE = 3, FLAGS = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | O_NOCTTY;
    return seccomp_filter_allows(program, SYS_openat,
                                 (long[OS_ARGUMENTS]){AT_FDCWD, 0, FLAGS, 0666}) &&
           seccomp_filter_allows(program, SYS_write, (long[OS_ARGUMENTS]){ANY_FILE});
}

/* Afterwards it may be too late even to say why. */
static void take_last_snapshot(const char *why)
{
    static bool is_taken;
    if (lifecycle_mode() == LIFECYCLE_READY || __atomic_exchange_n(&is_taken, 1, __ATOMIC_RELAXED))
        return;
    dump_snapshot(RECORD_BY_API, "Before seccomp");
    log_warning("%s", why);
}

/* It shares our memory, but its filter is not its parent's. */
static bool is_vfork_child(void)
{
    int pid = os_pid();
    return run.is_active && pid > 0 && run.record.pid > 0 && pid != run.record.pid;
}

static long install_filter(long number, const long *words, bool is_for_all_threads)
{
    const struct sock_fprog *program = (const struct sock_fprog *)words[2];
    /* libseccomp passes no program to learn what the kernel supports. */
    if (!seccomp_is_readable(program) || is_vfork_child())
        return pass_on(number, words);
    if (!allows_files(program) ||
        !seccomp_filter_allows(program, SYS_rt_sigreturn, (long[OS_ARGUMENTS]){0}) ||
        !seccomp_filter_allows(program, SYS_clock_gettime,
                               (long[OS_ARGUMENTS]){CLOCK_THREAD_CPUTIME_ID}))
        time_session_give_up("the program's seccomp filter forbids what it needs");
    if (!allows_files(program))
        take_last_snapshot("the program's seccomp filter forbids writing files, so it can write no "
                           "more snapshots; heapsamp run and dump take them from outside");
    /* A thread of ours must not stay outside the sandbox. The new one inherits the filter. */
    bool is_paused = dump_thread_pause(), is_wall_paused = time_session_pause_thread();
    unsigned id = seccomp_add(program, is_for_all_threads);
    long result = pass_on(number, words);
    if (result < 0)
        seccomp_withdraw(id);
    if (is_paused)
        dump_thread_resume();
    if (is_wall_paused)
        time_session_resume_thread();
    return result;
}

/* It leaves only read, write and exit, and makes reading the processor's clock fatal. */
static long enter_strict_mode(long number, const long *words)
{
    take_last_snapshot("the program enters seccomp's strict mode, so recording ends here");
    lifecycle_stop();
    time_session_give_up("the program enters seccomp's strict mode");
    return pass_on(number, words);
}

static long on_prctl(const long *words)
{
    int option = (int)words[0];
    if (option == PR_SET_SECCOMP && words[1] == SECCOMP_MODE_FILTER)
        return install_filter(SYS_prctl, words, false);
    if (option == PR_SET_SECCOMP && words[1] == SECCOMP_MODE_STRICT)
        return enter_strict_mode(SYS_prctl, words);
    if (option == PR_SET_DUMPABLE && !words[1])
        scan_before_hiding();
    long result = pass_on(SYS_prctl, words);
    if (option == PR_SET_NAME)
        thread_names_changed();
    return result;
}

static long on_seccomp(const long *words)
{
    unsigned operation = (unsigned)words[0], flags = (unsigned)words[1];
    if (operation == SECCOMP_SET_MODE_FILTER)
        return install_filter(SYS_seccomp, words, flags & SECCOMP_FILTER_FLAG_TSYNC);
    if (operation == SECCOMP_SET_MODE_STRICT && !flags && !words[2])
        return enter_strict_mode(SYS_seccomp, words);
    return pass_on(SYS_seccomp, words);
}

HOOK int prctl(int option, ...)
{
    long words[OS_ARGUMENTS] = {option};
    va_list rest;
    va_start(rest, option);
    for (int i = 1; i < OS_ARGUMENTS - 1; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    startup_mode();
    return (int)on_prctl(words);
}

static __attribute__((noinline)) long on_confining_call(long number, long a, long b, long c, long d,
                                                        long e)
{
    const long words[OS_ARGUMENTS] = {a, b, c, d, e};
    startup_mode();
    return number == SYS_prctl ? on_prctl(words) : on_seccomp(words);
}

/* Sanitizers call it while they start, so an ordinary call must not set off our start-up. It ends
 * in a jump, because after clone or vfork there may be no frame to return to. */
HOOK long on_syscall(long number, long a, long b, long c, long d, long e,
                     long f) __asm__("syscall");

long on_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_prctl || number == SYS_seccomp)
        return on_confining_call(number, a, b, c, d, e);
    if (!__atomic_load_n(&next.syscall, __ATOMIC_RELAXED))
        next_resolve_syscall();
    return next.syscall(number, a, b, c, d, e, f);
}
