/* An exec makes a child signal its end, whatever it was cloned with. So the planner is the child of
 * a go-between, which makes no exec, and which only a wait with __WCLONE can see. An
 * inherited seccomp filter cannot be read, so the go-between also takes its punishments: of all the
 * calls here, the program makes only clone, and that only if it is known to be allowed. */
#include "shim/hooks/linked/planner.h"

#include "shim/base/environment.h"
#include "shim/base/os.h"
#include "shim/base/seccomp.h"
#include "shim/loader/elf_object.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 32 << 10 };

enum outcome { FAILED, ANSWERED, NOT_INSTALLED };

struct job {
    const struct plan_request *request;
    struct plan_reply *reply;
    bool is_filtered, may_wait;
    enum outcome outcome;
    int ends[2];
    char program[PATH_MAX], variable[PATH_MAX];
    _Alignas(16) char stacks[2][STACK_SIZE];
};

static _Noreturn void finish(struct job *job, enum outcome outcome)
{
    job->outcome = outcome;
    for (;;)
        OS_CALL(SYS_exit_group, 0);
}

/* The shim may have been loaded through a link. */
static bool find_program(char *path)
{
    char link[32];
    const char *shim = elf_object_own_link()->l_name;
    const int file = (int)OS_CALL(SYS_openat, AT_FDCWD, shim, O_PATH | O_CLOEXEC);
    emit_string(link, sizeof link, "/proc/self/fd/%d", file);
    if (OS_CALL(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1) <= 0)
        emit_string(path, PATH_MAX, "%s", shim);
    char *slash = strrchr(path, '/');
    return slash && emit_string(slash, PATH_MAX - (size_t)(slash - path), "/" PLAN_PROGRAM) &&
           OS_CALL(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

static void become_planner(void *context)
{
    struct job *job = context;
    const char *const words[] = {job->program, NULL};
    const char *const variables[] = {*job->variable ? job->variable : NULL, NULL};
    const long end = OS_CALL(SYS_fcntl, job->ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    OS_CALL(SYS_dup3, end, STDIN_FILENO);
    OS_CALL(SYS_dup3, end, STDOUT_FILENO);
    OS_CALL(SYS_dup3, OS_CALL(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY | O_CLOEXEC),
            STDERR_FILENO);
    OS_CALL(SYS_execve, job->program, words, variables);
    finish(job, FAILED);
}

static bool transfer(long call, int file, uintptr_t bytes, size_t size)
{
    for (long done; size; bytes += (size_t)done, size -= (size_t)done)
        if ((done = OS_CALL(call, file, bytes, size)) <= 0)
            return false;
    return true;
}

static void go_between(void *context)
{
    struct job *job = context;
    if (job->is_filtered)
        OS_CALL(SYS_prctl, PR_SET_DUMPABLE, 0);
    OS_CALL(SYS_wait4, -1, NULL, WNOHANG);
    job->may_wait = true;
    if (!find_program(job->program))
        finish(job, NOT_INSTALLED);
    if (OS_CALL(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, job->ends) != 0)
        finish(job, FAILED);
    const int planner =
        os_clone_process(become_planner, job, job->stacks[1] + STACK_SIZE, CLONE_VM | SIGCHLD);
    OS_CALL(SYS_close, job->ends[1]);
    const bool is_answered =
        planner > 0 &&
        transfer(SYS_write, job->ends[0], (uintptr_t)job->request, sizeof *job->request) &&
        transfer(SYS_read, job->ends[0], (uintptr_t)job->reply, sizeof *job->reply);
    OS_CALL(SYS_close, job->ends[0]);
    if (planner > 0)
        OS_CALL(SYS_wait4, planner, NULL, __WALL);
    finish(job, is_answered ? ANSWERED : FAILED);
}

/* After unshare, the first child is a namespace's init, and no other can follow its end. */
static bool has_unshared_pids(void)
{
    char own[32] = "", childrens[32] = "";
    OS_CALL(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid", own, sizeof own);
    OS_CALL(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", childrens,
            sizeof childrens);
    return memcmp(own, childrens, sizeof own) != 0;
}

const char *planner_ask(const struct plan_request *request, struct plan_reply *reply)
{
    if (seccomp_has_own_filter() || has_unshared_pids())
        return "its sandbox allows no helper process";
    if (seccomp_has_inherited_filter() && !seccomp_has_let_parent_fork() &&
        !environment_get(options_table[OPTION_PATCH].variable))
        return "its seccomp filter may forbid a helper process (if not, set HEAP_PROFILE_PATCH=1)";
    struct job *job = os_map_shared(sizeof *job);
    if (!job)
        return "memory is short";
    job->request = request;
    job->reply = reply;
    const char *debug_dir = environment_get("HEAPSAMP_DEBUG_DIR");
    if (debug_dir)
        emit_string(job->variable, PATH_MAX, "HEAPSAMP_DEBUG_DIR=%s", debug_dir);
    job->is_filtered = seccomp_has_inherited_filter();
    const uint64_t mask = os_block_signals(UINT64_MAX);
    /* Before Linux 5.16, a filter that kills a process kills all that share its memory. */
    const int child = os_clone_process(go_between, job, job->stacks[0] + STACK_SIZE,
                                       job->is_filtered ? 0 : CLONE_VM);
    if (job->may_wait)
        OS_CALL(SYS_wait4, child, NULL, __WALL);
    os_restore_signals(mask);
    const enum outcome outcome = job->outcome;
    os_unmap(job, sizeof *job);
    return outcome == ANSWERED        ? NULL
           : outcome == NOT_INSTALLED ? PLAN_PROGRAM " is not beside libheapsamp.so"
                                      : PLAN_PROGRAM " could not be run on it";
}
