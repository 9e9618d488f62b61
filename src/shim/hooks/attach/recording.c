#include "shim/hooks/attach/recording.h"

#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/allocator/operator_routes.h"
#include "shim/hooks/attach/unwinders.h"
#include "shim/hooks/startup.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/loader/substitute.h"
#include "shim/output/live_writer.h"
#include "shim/output/scan.h"
#include "shim/python/python.h"
#include "shim/recording/time_session.h"

#include <errno.h>
#include <string.h>

#pragma weak _r_debug /* musl lacks it. */

static struct attach_owner owner;
static void *(*realloc_hook)(void *, size_t);
static void (*last_destructor)(void), (*real_quick_exit)(int);

/* The exported one would call the real realloc. */
static void *on_reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc_hook(block, total);
    errno = ENOMEM;
    return NULL;
}

/* No tool would ever come to detach from a child. If another thread was loading or unloading, the
 * loader's list cannot be followed, and the hooks stay, idle. */
static void unbind_in_child(void)
{
    if (_r_debug.r_state != RT_CONSISTENT || !owner.pid || thread_self.busy)
        return;
    owner = (struct attach_owner){0};
    lifecycle_mode();
    const int saved = errno;
    const bool was_busy = thread_enter();
    python_set_active(false);
    substitute_undo();
    thread_leave(was_busy);
    errno = saved;
}

/* pthread_atfork and atexit take locks and allocate, so these hooks stand in for their handlers. */
static pid_t on_fork(void)
{
    const pid_t child = next.fork();
    if (child == 0)
        unbind_in_child();
    return child;
}

static int on_daemon(int keep_folder, int keep_streams)
{
    const int parent = os_pid(), result = next.daemon(keep_folder, keep_streams);
    if (os_pid() != parent)
        unbind_in_child();
    return result;
}

static void on_last_destructor(void)
{
    last_destructor();
    lifecycle_exit();
}

static void on_quick_exit(int status)
{
    lifecycle_exit();
    real_quick_exit(status);
}

static void bind_ends(void)
{
    struct elf_object program;
    elf_object_open_link(&program, elf_object_list());
    last_destructor = elf_object_last_destructor(&program);
    real_quick_exit = elf_object_function(&next.libc, "quick_exit");
    substitute_add(last_destructor, on_last_destructor);
    substitute_add(real_quick_exit, on_quick_exit);
    substitute_add(next.fork, on_fork);
    substitute_add(next.daemon, on_daemon);
}

/* In C, the name of a hook would mean the definition that comes first, which is not ours. */
static void bind_hooks(void)
{
    struct elf_object shim;
    elf_object_open_link(&shim, elf_object_own_link());
#define BIND(name, ...) substitute_add(next.name, elf_object_function(&shim, #name));
#define BIND_OPERATOR(symbol, form)                                                                \
    if (operator_routes.of##symbol != operator_routes_real.of##symbol)                             \
        substitute_add(operator_routes_real.of##symbol, elf_object_function(&shim, #symbol));
/* clang-format off */
#define OTHER_HOOKS(X)                                                                             \
    X(_exit) X(prctl) X(syscall) X(pthread_setname_np) X(pthread_create) X(pthread_detach)         \
    X(pthread_join) X(pthread_tryjoin_np) X(pthread_timedjoin_np) X(pthread_clockjoin_np)
/* clang-format on */
/* clang-format off */
/* The wall-clock thread must not outlast a change of user, nor read a library that is going.
 * No thread may be left without a signal stack. */
#define TIME_HOOKS(X)                                                                              \
    X(thrd_create) X(dlclose) X(unshare) X(setns) X(setuid) X(seteuid) X(setreuid) X(setresuid)    \
    X(setgid) X(setegid) X(setregid) X(setresgid) X(setgroups) X(initgroups) X(sigaltstack)
/* clang-format on */
#define MAPPING_HOOKS(X) X(mmap) X(mremap) X(munmap) X(sbrk)
    STANDARD_ENTRIES(BIND, BIND, BIND, BIND, BIND)
    NEW_OPERATORS(BIND_OPERATOR)
    DELETE_OPERATORS(BIND_OPERATOR)
    OTHER_HOOKS(BIND)
    if (environment_is_set(OPTION_MMAP) || environment_is_set(OPTION_ONLY_MMAP)) {
        MAPPING_HOOKS(BIND)
    }
    if (environment_get(TIME_TABLE_VARIABLE)) {
        TIME_HOOKS(BIND)
    }
    realloc_hook = elf_object_function(&shim, "realloc");
    if (next.allocator_end)
        substitute_add(elf_object_function(&next.allocator, "reallocarray"), on_reallocarray);
    bind_ends();
    entry_points_substitute();
}

/* False if another thread holds a lock of the shim's. Once the hooks are gone, it soon leaves. */
static bool stop(void)
{
    if (!time_session_detach())
        return false;
    lifecycle_stop();
    substitute_undo();
    if (run.is_active)
        return false;
    lifecycle_detach();
    owner = (struct attach_owner){0};
    return true;
}

/* Recording begins once every call is bound, so no block is seen whose free could be missed. */
static enum attach_status start(const struct attach_request *request)
{
    static char variables[sizeof request->variables];
    static bool is_connected;
    if (!is_connected) {
        environment_replace("");
        startup_ensure();
        if (!(is_connected = attach_unwinders_connect()))
            return ATTACH_SECOND_COPY;
    }
    if (!stop())
        return ATTACH_BUSY;
    modules_find_unloaded();
    memcpy(variables, request->variables, sizeof variables);
    environment_replace(variables);
    rebind_failures = 0;
    owner = request->tool;
    bind_hooks();
    lifecycle_start(environment_get(options_table[OPTION_PREFIX].variable));
    if (live_writer_is_on)
        scan_announce_attached();
    if (live_writer_is_on) {
        time_session_attach();
        return ATTACH_DONE;
    }
    const bool has_begun = run.is_active;
    stop();
    return has_begun ? ATTACH_FAILED : ATTACH_BUSY;
}

static enum attach_status serve(const struct attach_request *request)
{
    const struct attach_owner *expected =
        request->action == ATTACH_START ? &request->replaces : &request->tool;
    if (lifecycle_mode() != LIFECYCLE_READY && memcmp(&owner, expected, sizeof owner) != 0)
        return ATTACH_TAKEN;
    if (request->action == ATTACH_START)
        return start(request);
    if (request->action == ATTACH_TIME_THREAD)
        return time_session_time_self(request->stack_pointer) ? ATTACH_DONE : ATTACH_BUSY;
    return stop() ? ATTACH_DONE : ATTACH_BUSY;
}

void attach_recording_serve(struct attach_request *request)
{
    struct attach_answer *answer = &request->answer;
    struct emitter messages = emit_into(answer->messages, sizeof answer->messages);
    log_divert(&messages);
    answer->status = serve(request);
    log_divert(NULL);
    emit_terminate(&messages);
    answer->pid = run.record.pid;
    answer->run = run.record.id;
    answer->owner = owner;
}
