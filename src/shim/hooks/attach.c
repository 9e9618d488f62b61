/* The entry by which `heapsamp attach` starts and ends a recording: see common/attach_request.h.
 * The shim is then last in the loader's list, so no call comes to a hook until it is bound here. */
#include "common/attach_request.h"
#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/allocator/operator_routes.h"
#include "shim/hooks/startup.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/loader/substitute.h"
#include "shim/output/live_writer.h"
#include "shim/python/python.h"
#include "shim/reach/interrupted_call.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

static uint32_t is_serving;
static struct attach_request *pending;
static struct attach_owner owner;
static void *(*realloc_hook)(void *, size_t);

/* The exported one would call the real realloc. */
static void *on_reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc_hook(block, total);
    errno = ENOMEM;
    return NULL;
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
#define MAPPING_HOOKS(X) X(mmap) X(mremap) X(munmap) X(sbrk)
    STANDARD_ENTRIES(BIND, BIND, BIND, BIND, BIND)
    NEW_OPERATORS(BIND_OPERATOR)
    DELETE_OPERATORS(BIND_OPERATOR)
    OTHER_HOOKS(BIND)
    if (environment_is_set(OPTION_MMAP) || environment_is_set(OPTION_ONLY_MMAP)) {
        MAPPING_HOOKS(BIND)
    }
    realloc_hook = elf_object_function(&shim, "realloc");
    if (next.allocator_end)
        substitute_add(elf_object_function(&next.allocator, "reallocarray"), on_reallocarray);
    entry_points_substitute();
}

/* No tool would ever come to detach from a child. If another thread was loading or unloading, the
 * loader's list cannot be followed, and the hooks stay, idle. */
static void unbind_in_child(void)
{
    is_serving = false;
    if (_r_debug.r_state != RT_CONSISTENT || !owner.pid)
        return;
    owner = (struct attach_owner){0};
    lifecycle_mode();
    bool was_busy = thread_enter();
    python_set_active(false);
    substitute_undo();
    thread_leave(was_busy);
}

static void stop(void)
{
    lifecycle_stop();
    substitute_undo();
    lifecycle_detach();
    owner = (struct attach_owner){0};
}

static void adopt_filters(struct attach_request *request)
{
    struct sock_filter *steps = request->filter_steps;
    for (int i = 0; i < ATTACH_MOST_FILTERS && request->filter_lengths[i]; i++) {
        const struct sock_fprog program = {request->filter_lengths[i], steps};
        if (!seccomp_has_copy(&program))
            seccomp_add(&program, true);
        steps += program.len;
    }
}

/* Recording begins once every call is bound, so no block is seen whose free could be missed. */
static enum attach_status start(struct attach_request *request)
{
    static char variables[sizeof request->variables];
    static bool is_constructed;
    adopt_filters(request);
    memcpy(variables, request->variables, sizeof variables);
    if (is_constructed) {
        stop();
        modules_find_unloaded();
    } else {
        run.record.is_attached = is_constructed = true;
        environment_replace("");
        startup_ensure();
        lifecycle_construct();
        pthread_atfork(NULL, NULL, unbind_in_child);
    }
    environment_replace(variables);
    rebind_failures = 0;
    owner = request->tool;
    bind_hooks();
    lifecycle_start(environment_get(options_table[OPTION_PREFIX].variable));
    if (live_writer_is_on)
        return ATTACH_DONE;
    stop();
    return ATTACH_FAILED;
}

static enum attach_status serve(struct attach_request *request)
{
    const struct attach_owner *expected =
        request->action == ATTACH_STOP ? &request->tool : &request->replaces;
    if (lifecycle_mode() != LIFECYCLE_READY && memcmp(&owner, expected, sizeof owner) != 0)
        return ATTACH_TAKEN;
    if (request->action == ATTACH_START)
        return start(request);
    stop();
    return ATTACH_DONE;
}

/* dlsym calls a resolver with the loader's main lock held, which nothing else offers. The lock of
 * dl_iterate_phdr would not keep us from an object that is still being relocated. */
static __attribute__((used)) void (*serve_while_locked(void))(void)
{
    struct attach_request *request = thread_self.busy ? pending : NULL;
    if (request) {
        struct emitter messages =
            emit_into(request->answer.messages, sizeof request->answer.messages);
        log_divert(&messages);
        request->answer.status = serve(request);
        log_divert(NULL);
        emit_terminate(&messages);
    }
    return NULL;
}

HOOK void heapsamp_attach_locked(void) __attribute__((ifunc("serve_while_locked")));

static void answer(struct attach_request *request)
{
    request->answer.status = ATTACH_BUSY;
    interrupted_call_repair(&request->registers, (uintptr_t)os_thread_pointer());
    if (thread_self.busy || thread_self.locks_held ||
        __atomic_exchange_n(&is_serving, true, __ATOMIC_ACQUIRE))
        return;
    bool was_busy = thread_enter();
    pending = request;
    /* The header promises the compiler that dlsym never calls back. */
    void *(*volatile look_up)(void *, const char *) = dlsym;
    look_up((void *)elf_object_own_link(), "heapsamp_attach_locked");
    pending = NULL;
    request->answer.pid = run.record.pid;
    request->answer.run = run.record.id;
    request->answer.owner = owner;
    thread_leave(was_busy);
    __atomic_store_n(&is_serving, false, __ATOMIC_RELEASE);
}

HOOK void heapsamp_attach(struct attach_request *request)
{
    if (request->version == ATTACH_VERSION && request->size == sizeof *request)
        answer(request);
}
