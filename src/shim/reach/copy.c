#include "shim/reach/copy.h"

#include "common/proc_text.h"
#include "shim/base/lock.h"
#include "shim/base/seccomp.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/reach/tracking.h"
#include "shim/reach/unforked.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    STACK_SIZE = 128 << 10,
    WAIT_STEP = 10000000,
    MOST_IDLE_WAITS = 100,     /* for a thread to stop */
    MOST_FORKING_WAITS = 6000, /* a terabyte takes some 20 s */
};

static int copy_pid;

struct launch {
    struct paused_process *process;
    void (*work)(void *);
    void *context;
    char *copy_stack, *helper_stack;
    bool is_ending;
    uint32_t may_trace, is_forking;
    uint32_t *has_closed; /* shared with the copy */
    enum scan_obstacle obstacle;
};

static void close_descriptors(void)
{
    if (os_leave_descriptors())
        return;
    struct rlimit limit = {0};
    OS_CALL(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    bool are_shared = OS_CALL(SYS_unshare, CLONE_FILES) != 0;
    for (rlim_t file = 0; !are_shared && file < limit.rlim_cur && file < 1 << 20; file++)
        os_close((int)file);
    if (are_shared)
        OS_CALL(SYS_exit_group, 1);
}

static void run_copy(void *context)
{
    const struct launch *launch = context;
    close_descriptors();
    __atomic_store_n(launch->has_closed, true, __ATOMIC_RELEASE);
    OS_CALL(SYS_futex, launch->has_closed, FUTEX_WAKE, 1);
    OS_CALL(SYS_prctl, PR_SET_NAME, "heapsamp-scan");
    /* If memory runs out after all, the kernel is to end the copy and not the program. */
    int file = os_open("/proc/self/oom_score_adj", O_WRONLY, 0);
    if (file >= 0)
        os_write(file, "1000", 4);
    launch->work(launch->context);
}

/* The program waits until the copy has no descriptors. Otherwise a pipe that it closed would stay
 * open for a moment, and a socket would stay in its epoll set. */
static enum scan_obstacle fork_copy(struct launch *launch, int flags)
{
    enum scan_obstacle obstacle =
        tracking_are_resizes_held() ? unforked_save(launch->process) : SCAN_BUSY;
    if (obstacle || scratch_has_failed())
        return obstacle ?: SCAN_SHORT_OF_MEMORY;
    int pid = os_clone(run_copy, launch, launch->copy_stack, flags | CLONE_FILES, NULL);
    if (pid == -EINVAL && launch->is_ending && !flags) /* as under qemu-user */
        pid = os_clone(run_copy, launch, launch->copy_stack, SIGCHLD, NULL);
    copy_pid = pid > 0 ? pid : 0;
    for (int i = 0;
         copy_pid && i < MOST_IDLE_WAITS && !__atomic_load_n(launch->has_closed, __ATOMIC_ACQUIRE);
         i++)
        os_wait_for_thread(launch->has_closed, false, WAIT_STEP);
    return pid > 0 ? SCAN_NO_OBSTACLE : pid == -ENOMEM ? SCAN_SHORT_OF_MEMORY : SCAN_FORK_REFUSED;
}

static void run_helper(void *context)
{
    struct launch *launch = context;
    for (int i = 0; i < MOST_IDLE_WAITS && !__atomic_load_n(&launch->may_trace, __ATOMIC_ACQUIRE);
         i++)
        os_wait(&launch->may_trace, false, WAIT_STEP);
    enum scan_obstacle obstacle = pause_others(launch->process);
    __atomic_store_n(&launch->is_forking, true, __ATOMIC_RELAXED);
    launch->obstacle = obstacle ?: fork_copy(launch, CLONE_PARENT);
    pause_resume(launch->process);
}

/* The end of the helper also lets go of any thread that it has stopped. */
static void wait_for_helper(struct launch *launch, int pid, uint32_t *is_running)
{
    uint32_t seen = 0;
    for (uint32_t waits = 0, id; (id = __atomic_load_n(is_running, __ATOMIC_ACQUIRE)); waits++) {
        os_wait_for_thread(is_running, id, WAIT_STEP);
        lock_show_progress(&lock_tables);
        lock_show_progress(&lock_dump);
        uint32_t progress = __atomic_load_n(&launch->process->progress, __ATOMIC_RELAXED);
        waits = progress == seen ? waits : 0;
        seen = progress;
        bool is_forking = __atomic_load_n(&launch->is_forking, __ATOMIC_RELAXED);
        if (waits > (is_forking ? MOST_FORKING_WAITS : MOST_IDLE_WAITS)) {
            OS_CALL(SYS_kill, pid, SIGKILL);
            break;
        }
    }
    OS_CALL(SYS_wait4, pid, NULL, __WALL);
}

static void try_ptrace(void *unused)
{
    (void)unused;
    OS_CALL(SYS_prctl, PR_SET_DUMPABLE, 0);
    OS_CALL(SYS_exit, OS_CALL(SYS_ptrace, PTRACE_SEIZE, 0) != -ESRCH);
}

/* A filter may kill for ptrace. Before Linux 5.16 that would end all who share the helper's memory,
 * so a process of its own tries first. */
static bool filter_allows_ptrace(char *stack)
{
    static enum { UNKNOWN, ALLOWED, REFUSED } answer;
    if (!answer && seccomp_has_inherited_filter()) {
        int pid = os_clone(try_ptrace, NULL, stack, CLONE_FILES, NULL), status = -1;
        if (pid > 0)
            OS_CALL(SYS_wait4, pid, &status, __WALL);
        answer = status ? REFUSED : ALLOWED;
    }
    return answer != REFUSED;
}

static enum scan_obstacle fork_through_helper(struct launch *launch)
{
    if (!filter_allows_ptrace(launch->helper_stack))
        return SCAN_PTRACE_REFUSED;
    uint32_t is_running = 0;
    launch->obstacle = SCAN_THREAD_STUCK;
    int pid =
        os_clone(run_helper, launch, launch->helper_stack,
                 CLONE_VM | CLONE_FILES | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID, &is_running);
    if (pid < 0)
        return pid == -EINVAL ? SCAN_PTRACE_REFUSED : SCAN_FORK_REFUSED;
    bool has_yama = OS_CALL(SYS_prctl, PR_SET_PTRACER, pid) == 0;
    cpu_timer_suspend_all(true);
    __atomic_store_n(&launch->may_trace, true, __ATOMIC_RELEASE);
    os_wake(&launch->may_trace);
    wait_for_helper(launch, pid, &is_running);
    cpu_timer_suspend_all(false);
    if (has_yama)
        OS_CALL(SYS_prctl, PR_SET_PTRACER, pause_allowed_tracer());
    return launch->obstacle;
}

static void read_link(const char *path, char *text, size_t size)
{
    long length = OS_CALL(SYS_readlinkat, AT_FDCWD, path, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
}

static enum scan_obstacle check_namespaces(int pid)
{
    char own[48], other[48];
    /* Another namespace's /proc would name threads that are not ours. */
    read_link("/proc/self", own, sizeof own);
    const char *digits = own;
    if (proc_text_number(&digits, 10) != (uint64_t)pid)
        return SCAN_NO_PROC;
    /* After unshare, the first child is the namespace's init, and its end closes the namespace. */
    read_link("/proc/thread-self/ns/pid", own, sizeof own);
    read_link("/proc/thread-self/ns/pid_for_children", other, sizeof other);
    return strcmp(own, other) != 0 ? SCAN_PID_NAMESPACE : SCAN_NO_OBSTACLE;
}

enum scan_obstacle copy_start(struct paused_process *process, bool is_ending,
                              void (*work)(void *context), void *context)
{
    enum scan_obstacle obstacle = check_namespaces(process->pid);
    char *stacks = obstacle ? NULL : scratch_get(2 * STACK_SIZE);
    uint32_t *has_closed = stacks ? os_map_shared(sizeof *has_closed) : NULL;
    if (!has_closed)
        return obstacle ?: SCAN_SHORT_OF_MEMORY;
    struct launch launch = {process,
                            work,
                            context,
                            stacks + STACK_SIZE,
                            stacks + 2 * STACK_SIZE,
                            .is_ending = is_ending,
                            .has_closed = has_closed};
    uint64_t mask = os_block_signals(UINT64_MAX);
    obstacle = thread_is_programs_only() ? fork_copy(&launch, 0) : fork_through_helper(&launch);
    os_restore_signals(mask);
    os_unmap(has_closed, sizeof *has_closed);
    return obstacle;
}

bool copy_is_running(void)
{
    if (copy_pid && OS_CALL(SYS_wait4, copy_pid, NULL, __WALL | WNOHANG) != 0)
        copy_pid = 0;
    return copy_pid;
}

void copy_kill(void)
{
    if (!copy_is_running())
        return;
    OS_CALL(SYS_kill, copy_pid, SIGKILL);
    while (OS_CALL(SYS_wait4, copy_pid, NULL, __WALL) == -EINTR)
        continue;
    copy_pid = 0;
}

void copy_forget(void)
{
    copy_pid = 0;
}
