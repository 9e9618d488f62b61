/* Calls that change a thread's name or signal stack, and calls that a thread of ours would make
 * fail. */
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/dump_thread.h"
#include "shim/output/scan.h"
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
    return signal_stack_set(timed_threads_signal_stack(), next_find("sigaltstack", NULL), stack,
                            old);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define WITHOUT_OWN_THREADS_HOOK(name, parameters, arguments, condition)                           \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        startup_mode();                                                                            \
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
#define IDENTITY_HOOK(name, parameters, arguments)                                                 \
    WITHOUT_OWN_THREADS_HOOK(name, parameters, arguments, true)

/* What the kernel refuses to a process with several threads. setns takes 0 for "any kind". */
#define ONE_THREAD_FLAGS                                                                           \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM |                       \
     0x80 /* CLONE_NEWTIME */)

/* clang-format off */
WITHOUT_OWN_THREADS_HOOK(unshare, (int flags), (flags), flags & ONE_THREAD_FLAGS)
WITHOUT_OWN_THREADS_HOOK(setns, (int file, int kind), (file, kind), !kind || kind & ONE_THREAD_FLAGS)
IDENTITY_HOOK(setuid, (uid_t user), (user))
IDENTITY_HOOK(seteuid, (uid_t user), (user))
IDENTITY_HOOK(setreuid, (uid_t real, uid_t effective), (real, effective))
IDENTITY_HOOK(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
IDENTITY_HOOK(setgid, (gid_t group), (group))
IDENTITY_HOOK(setegid, (gid_t group), (group))
IDENTITY_HOOK(setregid, (gid_t real, gid_t effective), (real, effective))
IDENTITY_HOOK(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
IDENTITY_HOOK(setgroups, (size_t count, const gid_t *groups), (count, groups))
IDENTITY_HOOK(initgroups, (const char *user, gid_t group), (user, group))
/* clang-format on */
