#include "causal/hooks/signals.h"

#include "causal/hooks/hook.h"
#include "causal/region.h"
#include "causal/threads.h"
#include "causal/timers.h"
#include "shim/base/os.h"

#include <pthread.h>

typedef void handler(int number, siginfo_t *signal, void *context);

static handler *libcs_handler;

static void on_signal(int number, siginfo_t *signal, void *context)
{
    handler *libcs = CAUSAL_LOAD(libcs_handler);
    if (threads_sample(signal) || !libcs)
        return;
    /* A cancellation does not return, and the thread's cleanup must run with its own mask. */
    const uint64_t *mask = (const uint64_t *)&((const ucontext_t *)context)->uc_sigmask;
    os_restore_signals(*mask | 1UL << (TIMERS_SIGNAL - 1));
    libcs(number, signal, context);
}

bool signals_install(void)
{
    void *present = os_signal_handler(TIMERS_SIGNAL);
    if (present == on_signal || present == SIG_ERR)
        return present == on_signal;
    CAUSAL_STORE(libcs_handler, present == SIG_DFL || present == SIG_IGN ? NULL : present);
    /* Other signals wait, since their handlers might never return to a half-taken sample. */
    return os_handle_signal(TIMERS_SIGNAL, on_signal, OS_DEFERRABLE_SIGNALS);
}

/* libc installs its handler at the first cancellation. */
HOOK int pthread_cancel(pthread_t thread)
{
    int error = NEXT(pthread_cancel)(thread);
    if (region)
        signals_install();
    return error;
}

HOOK int sigaltstack(const stack_t *stack, stack_t *old)
{
    return signal_stack_set(threads_signal_stack(), NEXT(sigaltstack), stack, old);
}
