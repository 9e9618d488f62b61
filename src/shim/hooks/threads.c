/* Calls that change a thread's name or signal stack, or the process's user or root, and calls that
 * a thread of ours would make fail. */
#include "shim/base/os.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/dump.h"
#include "shim/output/dump_thread.h"
#include "shim/output/scan.h"
#include "shim/output/spool.h"
#include "shim/recording/time_session.h"
#include "shim/time/timed_threads.h"

#include <grp.h>
#include <sched.h>
#include <unistd.h>

HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    startup_mode();
    int error = next.pthread_setname_np(thread, name);
    thread_names_changed();
    return error;
}

/* It does not start the shim, since sanitizers call it before they are ready for that. */
HOOK int sigaltstack(const stack_t *stack, stack_t *old)
{
    __typeof__(sigaltstack) *real = next.sigaltstack;
    if (!real)
        real = next_find("sigaltstack", NULL);
    return signal_stack_set(timed_threads_signal_stack(), real, stack, old);
}

HOOK int chroot(const char *folder)
{
    startup_mode();
    dump_before_confinement(SPOOL_ANY_USER);
    return ((__typeof__(chroot) *)next_find("chroot", NULL))(folder);
}

/* `user` is the effective one to be. Root, and -1 for no change, shut nothing out. */
static void before_becoming(uid_t user)
{
    if (user && user != (uid_t)-1 && user != OS_CALL(SYS_geteuid))
        dump_before_confinement(user);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define WITHOUT_OWN_THREADS_HOOK(name, parameters, arguments, condition, new_user)                 \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        startup_mode();                                                                            \
        before_becoming(new_user);                                                                 \
        if (condition)                                                                             \
            scan_before_hiding();                                                                  \
        bool is_paused = (condition) && dump_thread_pause();                                       \
        bool is_wall_paused = (condition) && time_session_pause_thread();                          \
        int result = next.name arguments;                                                          \
        if (is_wall_paused)                                                                        \
            time_session_resume_thread();                                                          \
        if (is_paused)                                                                             \
            dump_thread_resume();                                                                  \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* libc carries a change of user only to the threads that it knows. Ours inherits it anew. */
#define IDENTITY_HOOK(name, parameters, arguments, new_user)                                       \
    WITHOUT_OWN_THREADS_HOOK(name, parameters, arguments, true, new_user)

/* What the kernel refuses to a process with several threads. setns takes 0 for "any kind". */
#define ONE_THREAD_FLAGS                                                                           \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM |                       \
     0x80 /* CLONE_NEWTIME */)

/* clang-format off */
WITHOUT_OWN_THREADS_HOOK(unshare, (int flags), (flags), flags & ONE_THREAD_FLAGS, 0)
WITHOUT_OWN_THREADS_HOOK(setns, (int file, int kind), (file, kind),
                         !kind || kind & ONE_THREAD_FLAGS, 0)
IDENTITY_HOOK(setuid, (uid_t user), (user), user)
IDENTITY_HOOK(seteuid, (uid_t user), (user), user)
IDENTITY_HOOK(setreuid, (uid_t real, uid_t effective), (real, effective), effective)
IDENTITY_HOOK(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved), effective)
IDENTITY_HOOK(setgid, (gid_t group), (group), 0)
IDENTITY_HOOK(setegid, (gid_t group), (group), 0)
IDENTITY_HOOK(setregid, (gid_t real, gid_t effective), (real, effective), 0)
IDENTITY_HOOK(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved), 0)
IDENTITY_HOOK(setgroups, (size_t count, const gid_t *groups), (count, groups), 0)
IDENTITY_HOOK(initgroups, (const char *user, gid_t group), (user, group), 0)
/* clang-format on */
