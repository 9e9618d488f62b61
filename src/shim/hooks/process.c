/* The ways a process begins, and ends or is replaced without running its exit handlers. */
#include "shim/base/os.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/dump.h"
#include "shim/output/scan_tool.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

HOOK pid_t fork(void)
{
    startup_mode();
    pid_t child = next.fork();
    if (child == 0)
        lifecycle_after_fork();
    return child;
}

/* Inside libc, it calls fork past the hook above. */
HOOK int daemon(int keep_folder, int keep_streams)
{
    startup_mode();
    thread_self.is_becoming_daemon = true;
    int result = next.daemon(keep_folder, keep_streams);
    thread_self.is_becoming_daemon = false;
    lifecycle_after_fork();
    return result;
}

HOOK void _exit(int status)
{
    startup_ensure();
    lifecycle_exit();
    next._exit(status);
    __builtin_unreachable();
}

HOOK void _Exit(int status) __attribute__((alias("_exit"), nothrow, leaf));

/* Returns whether there was a live profile. `program` is NULL if it has no name. */
static bool before_exec(const char *program, char *const words[], char *const variables[])
{
    startup_ensure();
    scan_tool_announce_exec(os_pid(), program, words, variables);
    const bool had_live_profile = lifecycle_before_exec();
    dump_before_exec();
    return had_live_profile;
}

/* exec returns only when it has failed. */
static int after_exec(bool had_live_profile, int result)
{
    if (had_live_profile)
        lifecycle_exec_failed();
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define EXEC_HOOK(name, parameters, arguments, program, variables)                                 \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        bool had_live_profile = before_exec(program, words, variables);                            \
        return after_exec(had_live_profile, next.name arguments);                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
EXEC_HOOK(execv, (const char *path, char *const words[]), (path, words), path, environ)
EXEC_HOOK(execvp, (const char *name, char *const words[]), (name, words), name, environ)
EXEC_HOOK(execve, (const char *path, char *const words[], char *const variables[]),
          (path, words, variables), path, variables)
EXEC_HOOK(execvpe, (const char *name, char *const words[], char *const variables[]),
          (name, words, variables), name, variables)
EXEC_HOOK(fexecve, (int file, char *const words[], char *const variables[]),
          (file, words, variables), NULL, variables)
/* clang-format on */

/* glibc has it only from 2.34. */
HOOK int execveat(int folder, const char *path, char *const words[], char *const variables[],
                  int flags)
{
    bool had_live_profile = before_exec(*path == '/' ? path : NULL, words, variables);
    return after_exec(had_live_profile,
                      (int)next.syscall(SYS_execveat, folder, path, words, variables, flags));
}

enum list_form { WITH_PATH, WITH_SEARCH, WITH_VARIABLES };

static int exec_list(enum list_form form, const char *path, const char *first, va_list *rest)
{
    va_list counting;
    va_copy(counting, *rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        words[i] = va_arg(*rest, char *);
    char *const *variables = form == WITH_VARIABLES ? va_arg(*rest, char *const *) : environ;
    bool had_live_profile = before_exec(path, words, variables);
    return after_exec(had_live_profile,
                      (form == WITH_SEARCH ? next.execvpe : next.execve)(path, words, variables));
}

#define EXEC_LIST_HOOK(name, form)                                                                 \
    HOOK int name(const char *path, const char *first, ...)                                        \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(form, path, first, &rest);                                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

EXEC_LIST_HOOK(execl, WITH_PATH)
EXEC_LIST_HOOK(execlp, WITH_SEARCH)
EXEC_LIST_HOOK(execle, WITH_VARIABLES)

/* Inside libc, these call execve past the hook above. */
#define SPAWN_HOOK(name)                                                                           \
    HOOK int name(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,      \
                  const posix_spawnattr_t *settings, char *const words[], char *const variables[]) \
    {                                                                                              \
        __typeof__(name) *real = next_find(#name, NULL);                                           \
        pid_t own;                                                                                 \
        pid = pid ?: &own;                                                                         \
        const int error = real(pid, program, actions, settings, words, variables);                 \
        if (!error)                                                                                \
            scan_tool_announce_exec(*pid, program, words, variables);                              \
        return error;                                                                              \
    }

SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)
