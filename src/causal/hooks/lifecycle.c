/* The start and end of processes and threads, and the function that coz.h looks for. */
#include "causal/hooks/hook.h"
#include "causal/points.h"
#include "causal/threads.h"
#include "common/emit.h"
#include "shim/base/private_files.h"
#include "shim/base/seccomp.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/loader/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <threads.h>

/* Unloading is noticed by the hook for dlclose. */
static bool watch_nothing(const void *block, uint32_t id)
{
    (void)block, (void)id;
    return true;
}

/* Another library's constructor may need it first. */
static __attribute__((constructor)) void start_process(void)
{
    static bool has_started;
    if (__atomic_exchange_n(&has_started, true, __ATOMIC_RELAXED))
        return;
    struct causal_region *opened = region_open();
    if (!opened)
        return;
    next_resolve();
    if (!next.libc.dynamic) /* musl */
        return;
    seccomp_start();
    private_files_connect();
    modules_connect(next.find_object, watch_nothing);
    if (!threads_prepare())
        return;
    CAUSAL_STORE(region, opened);
    CAUSAL_ADD(region->process_count, 1);
    pthread_atfork(NULL, NULL, threads_restart_after_fork);
    threads_start(threads_served());
}

static __attribute__((destructor)) void end_process(void)
{
    threads_before(NULL);
    if (!region || !region->counts_exits)
        return;
    char name[NAME_MAX];
    emit_string(name, sizeof name, "exit of %s", program_invocation_short_name);
    struct causal_counter *counter = points_counter(CAUSAL_THROUGHPUT, name);
    if (counter)
        CAUSAL_ADD(counter->count, 1);
}

HOOK int dlclose(void *library)
{
    int result = NEXT(dlclose)(library);
    if (region)
        modules_find_unloaded();
    return result;
}

struct launch {
    void *(*routine)(void *);
    thrd_start_t c11_routine;
    void *argument;
    int64_t served;
};

/* NULL if the thread is to start without our help. */
static struct launch *prepare_launch(struct launch plan, const void *call)
{
    start_process();
    threads_before(call);
    struct launch *launch = region ? malloc(sizeof *launch) : NULL;
    if (launch) {
        *launch = plan;
        launch->served = threads_served();
    }
    return launch;
}

static struct launch begin_thread(struct launch *launch)
{
    struct launch plan = *launch;
    free(launch);
    threads_start(plan.served);
    return plan;
}

static void *run_thread(void *launch)
{
    struct launch plan = begin_thread(launch);
    return plan.routine(plan.argument);
}

static int run_c11_thread(void *launch)
{
    struct launch plan = begin_thread(launch);
    return plan.c11_routine(plan.argument);
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                        void *(*routine)(void *), void *argument)
{
    struct launch *launch =
        prepare_launch((struct launch){.routine = routine, .argument = argument}, CALLER);
    int error =
        NEXT(pthread_create)(thread, attributes, launch ? run_thread : routine, launch ?: argument);
    if (error)
        free(launch);
    return error;
}

HOOK int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct launch *launch =
        prepare_launch((struct launch){.c11_routine = routine, .argument = argument}, CALLER);
    int error = NEXT(thrd_create)(thread, launch ? run_c11_thread : routine, launch ?: argument);
    if (error)
        free(launch);
    return error;
}

HOOK struct causal_counter *_coz_get_counter(int kind, const char *name)
{
    start_process();
    return region ? points_counter(kind, name) : NULL;
}

/* Newer versions of coz.h have macros for these, to put around a program's own ways of waiting. */

static __thread uint64_t block_began __attribute__((tls_model("initial-exec")));

HOOK void _coz_add_delays(void)
{
    threads_before(CALLER);
}

HOOK void _coz_pre_block(void)
{
    block_began = threads_before_wait(CALLER);
}

HOOK void _coz_post_block(int was_woken)
{
    threads_after_wait(CALLER, block_began, was_woken);
}

/* libc installs its handler at the first cancellation. */
HOOK int pthread_cancel(pthread_t thread)
{
    int error = NEXT(pthread_cancel)(thread);
    cpu_timer_reclaim_signal();
    return error;
}

HOOK int sigaltstack(const stack_t *stack, stack_t *old)
{
    return signal_stack_set(threads_signal_stack(), NEXT(sigaltstack), stack, old);
}
