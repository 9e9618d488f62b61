/* Calls that rename a thread, and calls that a thread of ours would make fail. */
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/dump_thread.h"

#include <grp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Capabilities belong to one thread. Once the program keeps its own across a change of user, a
 * later change could succeed there and fail on our thread, and libc answers that with abort. */
static bool manages_capabilities;

HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    startup_mode();
    int error = next.pthread_setname_np(thread, name);
    thread_names_changed();
    return error;
}

HOOK int prctl(int option, ...)
{
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(rest, unsigned long);
    va_end(rest);

    startup_mode();
    int result = next.prctl(option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_NAME)
        thread_self.name_generation = 0;
    if (option == PR_SET_KEEPCAPS || option == PR_SET_SECUREBITS)
        __atomic_store_n(&manages_capabilities, true, __ATOMIC_RELAXED);
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define WITHOUT_DUMP_THREAD_HOOK(name, parameters, arguments, condition)                           \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        startup_mode();                                                                            \
        bool was_running = (condition) && dump_thread_stop();                                      \
        int result = next.name arguments;                                                          \
        if (was_running)                                                                           \
            dump_thread_start();                                                                   \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define IDENTITY_HOOK(name, parameters, arguments)                                                 \
    WITHOUT_DUMP_THREAD_HOOK(name, parameters, arguments,                                          \
                             __atomic_load_n(&manages_capabilities, __ATOMIC_RELAXED))

/* What the kernel refuses to a process with several threads. setns takes 0 for "any kind". */
#define ONE_THREAD_FLAGS                                                                           \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM |                       \
     0x80 /* CLONE_NEWTIME */)

/* clang-format off */
WITHOUT_DUMP_THREAD_HOOK(unshare, (int flags), (flags), flags & ONE_THREAD_FLAGS)
WITHOUT_DUMP_THREAD_HOOK(setns, (int file, int kind), (file, kind), !kind || kind & ONE_THREAD_FLAGS)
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
