#include "process/attach/permission.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/os_call.h"
#include "process/source.h"
#include "util/intern.h"

#define YAMA_SETTING "kernel.yama.ptrace_scope"
#define GET_CAPABILITY                                                                             \
    (geteuid() ? "run heapsamp as root"                                                            \
               : "run heapsamp on the host, or give the container --cap-add=SYS_PTRACE")

enum yama_scope { YAMA_CLASSIC, YAMA_DESCENDANTS, YAMA_CAPABILITY, YAMA_NEVER };

bool permission_has_capability(int capability)
{
    return process_status_number(getpid(), "CapEff", 16) >> capability & 1;
}

static enum yama_scope yama_scope(void)
{
    char text[8];
    return os_read_file("/proc/sys/kernel/yama/ptrace_scope", text, sizeof(text)) > 0
               ? (enum yama_scope)(*text - '0')
               : YAMA_CLASSIC;
}

/* Reading memory takes the same permission as tracing, and that is checked before the address. */
static bool is_denied(pid_t id)
{
    char byte;
    return process_vm_readv(id, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) < 0 &&
           errno != EFAULT && errno != ESRCH;
}

/* The kernel then gives its files in /proc to root. */
static bool is_undumpable(const struct process *process)
{
    struct stat status;
    return stat(intern_format("/proc/%d/mem", process->pid), &status) == 0 &&
           status.st_uid != process->user;
}

static struct error *explain_denial(const struct process *process)
{
    const enum yama_scope scope = yama_scope();
    if (is_denied(getpid()))
        return error_new("a seccomp filter around heapsamp forbids ptrace; run heapsamp on the "
                         "host, or give the container --cap-add=SYS_PTRACE");
    if (scope == YAMA_NEVER)
        return error_new("Yama forbids ptrace until the next boot (" YAMA_SETTING
                         " is 3); restart the program with 'heapsamp run'");
    if (permission_has_capability(CAP_SYS_PTRACE))
        return error_new("ptrace is refused although heapsamp has CAP_SYS_PTRACE; run heapsamp "
                         "outside any user namespace, and check SELinux or AppArmor");
    if (process->user != geteuid())
        return error_new("it belongs to another user (%s), and heapsamp lacks CAP_SYS_PTRACE; %s",
                         source_user_name(process->user), GET_CAPABILITY);
    if (is_undumpable(process))
        return error_new("it has changed its user or made itself undumpable, so tracing it takes "
                         "CAP_SYS_PTRACE; %s",
                         GET_CAPABILITY);
    if (scope != YAMA_CLASSIC)
        return error_new("Yama forbids it without CAP_SYS_PTRACE (" YAMA_SETTING
                         " is %d); %s, or set that to 0",
                         scope, GET_CAPABILITY);
    return error_new(
        "it has privileges that heapsamp lacks, so tracing it takes CAP_SYS_PTRACE; %s",
        GET_CAPABILITY);
}

struct error *permission_check(const struct process *process)
{
    struct process_ids threads = {0};
    process_list_threads(process->pid, &threads);
    struct error *error = NULL;
    for (size_t i = 0; i < threads.count && !error; i++) {
        struct process tracer;
        /* Another heapsamp holds a thread only for a moment. */
        if (process_read((pid_t)process_status_number(threads.items[i], "TracerPid", 10),
                         &tracer) &&
            strcmp(tracer.name, "heapsamp") != 0)
            error = error_new("it is being traced by process %d (%s); detach that first",
                              tracer.pid, tracer.name);
        else if (is_denied(threads.items[i]))
            error = explain_denial(process);
    }
    vector_free(&threads);
    return error;
}
