#include "target/running/thread_stop.h"

#include "common/os_call.h"
#include "target/core/core.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { RESTART_WITHOUT_HANDLER = 514, RESTART_BY_BLOCK = 516 };

bool thread_stop_has_filter(int pid, int task)
{
    char path[64], text[8192] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, task);
    os_read_file(path, text, sizeof text);
    return !strstr(text, "Seccomp:\t0");
}

void thread_stop_read(int pid, int task, int status, struct target_thread *thread)
{
#ifdef __x86_64__
    uint64_t registers[KERNEL_REGISTERS];
    if (ptrace(PTRACE_GETREGS, task, NULL, registers) != 0)
        return;
    core_set_registers(thread, registers);
    const int64_t call = (int64_t)registers[KERNEL_CALL_NUMBER],
                  result = (int64_t)registers[KERNEL_RESULT];
    /* Any stop but the program's own, as by SIGSTOP. A signal's handler still gets its EINTR. */
    const bool is_ours = status >> 16 == 0 || WSTOPSIG(status) == SIGTRAP;
    if (call >= 0 && is_ours &&
        (result == -EINTR || (result == -RESTART_BY_BLOCK && call != SYS_restart_syscall &&
                              thread_stop_has_filter(pid, task)))) {
        registers[KERNEL_RESULT] = -RESTART_WITHOUT_HANDLER;
        ptrace(PTRACE_SETREGS, task, NULL, registers);
    }
#else
    (void)pid, (void)task, (void)status, (void)thread;
#endif
}

struct thread_stop thread_stop_of(int task, int status)
{
    return (struct thread_stop){task,
                                WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0};
}

void thread_stop_end(struct thread_stop stop)
{
    OS_CALL(SYS_ptrace, PTRACE_DETACH, stop.task, 0, stop.signal);
}
