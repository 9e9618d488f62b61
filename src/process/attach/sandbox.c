#include "process/attach/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "common/seccomp_filter.h"
#include "process/attach/permission.h"
#include "process/process.h"

#define RESTART_ADVICE "restart it with 'heapsamp run'"

enum { ANY_FILE = 3, ANY_SIZE = 4096, READ_WRITE = PROT_READ | PROT_WRITE };

/* What the tool has a thread call, and what the shim cannot do without. It checks its other calls
 * itself. */
static const struct needed_call {
    const char *name;
    long number, arguments[OS_ARGUMENTS];
    bool is_only_for_start;
} needed_calls[] = {
#define CALL(name, is_only_for_start, ...)                                                         \
    {                                                                                              \
#name, SYS_##name, {__VA_ARGS__ }, is_only_for_start                                       \
    }
    CALL(rt_sigprocmask, false, SIG_SETMASK, 0, 0, OS_SIGNAL_SET_SIZE),
    CALL(mmap, false, 0, ANY_SIZE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1),
    CALL(munmap, false, 0, ANY_SIZE),
    CALL(mprotect, false, 0, ANY_SIZE, READ_WRITE),
    CALL(mprotect, false, 0, ANY_SIZE, PROT_READ),
    CALL(futex, false, 0, FUTEX_WAIT_PRIVATE),
    CALL(futex, false, 0, FUTEX_WAKE_PRIVATE),
    CALL(futex, false, 0, FUTEX_WAKE_OP_PRIVATE),
    CALL(openat, true, AT_FDCWD, 0, O_RDONLY | O_CLOEXEC),
    CALL(mmap, true, 0, ANY_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1),
    CALL(close, true, ANY_FILE),
    CALL(flock, true, ANY_FILE, LOCK_EX | LOCK_NB),
    CALL(ftruncate, true, ANY_FILE),
};

static uint64_t count_filters(pid_t id)
{
    /* Before Linux 5.9 only the mode is told. */
    return process_status_number(id, "Seccomp_filters", 10)
               ?: process_status_number(id, "Seccomp", 10) != 0;
}

struct error *sandbox_survey(pid_t pid, bool is_trusted, struct sandbox *sandbox)
{
    const uint64_t own_count = count_filters(getpid());
    *sandbox =
        (struct sandbox){.is_readable = !own_count && permission_has_capability(CAP_SYS_ADMIN)};
    struct process_ids threads = {0};
    process_list_threads(pid, &threads);
    bool is_strict = false;
    for (size_t i = 0; i < threads.count; i++) {
        uint64_t mode = process_status_number(threads.items[i], "Seccomp", 10),
                 count = mode ? count_filters(threads.items[i]) : 0;
        is_strict |= mode == SECCOMP_MODE_STRICT;
        sandbox->filter_count = count > sandbox->filter_count ? count : sandbox->filter_count;
    }
    vector_free(&threads);
    if (is_strict)
        return error_new("it is in seccomp's strict mode, which allows no profiler");
    /* Within one container, the same number of filters are the container's. */
    bool is_shared = sandbox->filter_count == own_count && !process_has_own_namespace(pid, "mnt");
    if (sandbox->filter_count && !sandbox->is_readable && !is_shared && !is_trusted)
        return error_new("it has a seccomp filter, which could kill it for loading a library, and "
                         "only root on the host can read that; run heapsamp there, or pass "
                         "--trust-seccomp");
    return NULL;
}

bool sandbox_suits(const struct sandbox *sandbox, pid_t thread)
{
    return !sandbox->filter_count || count_filters(thread) == sandbox->filter_count;
}

static bool allows(const struct attach_request *request, long number,
                   const long arguments[OS_ARGUMENTS])
{
    const struct sock_filter *steps = request->filter_steps;
    for (int i = 0; i < ATTACH_MOST_FILTERS && request->filter_lengths[i]; i++) {
        const struct sock_fprog program = {request->filter_lengths[i], (struct sock_filter *)steps};
        if (!seccomp_filter_allows(&program, number, arguments))
            return false;
        steps += program.len;
    }
    return true;
}

bool sandbox_allows(const struct attach_request *request, long number)
{
    return allows(request, number, (const long[OS_ARGUMENTS]){0});
}

static bool copy_filters(const struct sandbox *sandbox, pid_t id, struct attach_request *request)
{
    long used = 0;
    for (uint64_t i = 0; i < sandbox->filter_count; i++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, id, i, NULL);
        if (i == ATTACH_MOST_FILTERS || length <= 0 || used + length > ATTACH_MOST_FILTER_STEPS)
            return false;
        ptrace(PTRACE_SECCOMP_GET_FILTER, id, i, request->filter_steps + used);
        request->filter_lengths[i] = (uint16_t)length;
        used += length;
    }
    return true;
}

struct error *sandbox_check(const struct sandbox *sandbox, struct borrowed_thread *thread,
                            struct attach_request *request)
{
    memset(request->filter_lengths, 0, sizeof(request->filter_lengths));
    if (sandbox->is_readable && !copy_filters(sandbox, thread->id, request))
        return error_new("the kernel does not show its seccomp filter, which could kill it for "
                         "loading a library; " RESTART_ADVICE);
    if (!sandbox_allows(request, SYS_restart_syscall))
        borrow_forget_deadline(thread);
    for (const struct needed_call *call = needed_calls;
         call < needed_calls + COUNT_OF(needed_calls); call++)
        if ((request->action == ATTACH_START || !call->is_only_for_start) &&
            !allows(request, call->number, call->arguments))
            return error_new("its seccomp filter forbids %s, which the profiler needs; allow that, "
                             "or " RESTART_ADVICE,
                             call->name);
    return NULL;
}
