/* The functions of gperftools' profiler.h. A program that has gperftools' library too keeps using
 * that one. */
#pragma GCC visibility push(default)
#include "heapsamp-profiler.h"
#pragma GCC visibility pop

#include "common/options.h"
#include "common/units.h"
#include "shim/base/environment.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/recording/time_session.h"
#include "shim/stack/unwind.h"

#include <limits.h>

/* gperftools' function of the same name, or NULL. */
#define THEIRS(name) ((__typeof__(name) *)(startup_mode(), next.name))

int ProfilerStartWithOptions(const char *path, const struct ProfilerOptions *options)
{
    if (THEIRS(ProfilerStartWithOptions))
        return next.ProfilerStartWithOptions(path, options);
    struct time_filter filter = {0};
    if (options)
        filter = (struct time_filter){options->filter_in_thread, options->filter_in_thread_arg};
    return time_session_start(path, filter);
}

int ProfilerStart(const char *path)
{
    return ProfilerStartWithOptions(path, NULL);
}

void ProfilerStop(void)
{
    (THEIRS(ProfilerStop) ?: time_session_stop)();
}

void ProfilerFlush(void)
{
    (THEIRS(ProfilerFlush) ?: time_session_flush)();
}

void ProfilerGetCurrentState(struct ProfilerState *state)
{
    if (THEIRS(ProfilerGetCurrentState)) {
        next.ProfilerGetCurrentState(state);
        return;
    }
    struct time_session_state now = {0};
    *state = (struct ProfilerState){0};
    state->enabled = time_session_describe(&now, state->profile_name, sizeof state->profile_name);
    state->start_time = (time_t)(now.unix_time / NANOSECONDS_PER_SECOND);
    state->samples_gathered = now.samples < INT_MAX ? (int)now.samples : INT_MAX;
}

int ProfilingIsEnabledForAllThreads(void)
{
    struct ProfilerState state;
    ProfilerGetCurrentState(&state);
    return state.enabled;
}

void ProfilerRegisterThread(void)
{
    if (THEIRS(ProfilerRegisterThread))
        next.ProfilerRegisterThread();
    time_session_add_thread(0);
}

int ProfilerGetStackTrace(void **addresses, int most, int skipped, const void *context)
{
    startup_mode();
    bool was_busy = thread_enter(), was_hurried = thread_self.may_not_wait;
    thread_self.may_not_wait = true;
    unwind_set_depth((unsigned)environment_option(OPTION_DEPTH, false));
    const struct unwind_stack *stack =
        context ? unwind_begin_interrupted(context) : unwind_begin(__builtin_frame_address(0));
    int count = 0;
    for (unsigned i = stack ? stack->count : 0; i-- > 0 && count < most;) {
        bool is_interrupted = context && i + 1 == stack->count;
        if (!stack->frames[i].rule.is_hidden && skipped-- <= 0)
            addresses[count++] = (void *)(stack->frames[i].pc - is_interrupted);
    }
    if (stack)
        unwind_end(stack);
    thread_self.may_not_wait = was_hurried;
    thread_leave(was_busy);
    return count;
}

void ProfilerEnable(void) {}

void ProfilerDisable(void) {}
