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

static bool claim_signal(bool uses_signal_stack)
{
    void *present = os_signal_handler(TIMERS_SIGNAL);
    if (present == on_signal || present == SIG_ERR)
        return present == on_signal;
    CAUSAL_STORE(libcs_handler, present == SIG_DFL || present == SIG_IGN ? NULL : present);
    /* Other signals wait, since their handlers might never return to a half-taken sample. */
    return os_handle_signal_on(TIMERS_SIGNAL, on_signal, OS_DEFERRABLE_SIGNALS, uses_signal_stack);
}

/* A program's signal stack may be too small for a sample. Go, whose own stacks have no room for
 * one, moves the handler to its signal stack by itself. */
bool signals_install(void)
{
    return claim_signal(false);
}

/* libc installs its handler at the first cancellation. */
HOOK int pthread_cancel(pthread_t thread)
{
    bool uses_signal_stack = region && os_signal_uses_stack(TIMERS_SIGNAL);
    int error = NEXT(pthread_cancel)(thread);
    if (region)
        claim_signal(uses_signal_stack);
    return error;
}
