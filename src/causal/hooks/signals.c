#include "causal/hooks/signals.h"

#include "causal/hooks/hook.h"
#include "causal/region.h"
#include "causal/threads.h"

static struct sigaction programs_action;

static void on_signal(int number, siginfo_t *signal, void *context)
{
    if (threads_sample(signal))
        return;
    struct sigaction action = programs_action;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return;
    if (action.sa_flags & SA_RESETHAND)
        programs_action.sa_handler = SIG_DFL;
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, signal, context);
    else
        action.sa_handler(number);
}

static int handle_signal(int flags, struct sigaction *old)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | flags};
    /* Another handler might never return to a sample that is half taken. */
    sigfillset(&action.sa_mask);
    return NEXT(sigaction)(THREADS_SIGNAL, &action, old);
}

bool signals_install(void)
{
    return handle_signal(0, &programs_action) == 0;
}

static int exchange_action(const struct sigaction *action, struct sigaction *old)
{
    struct sigaction previous = programs_action;
    if (action) {
        programs_action = *action;
        /* Go's stacks have no room for a handler. */
        handle_signal(action->sa_flags & SA_ONSTACK, NULL);
    }
    if (old)
        *old = previous;
    return 0;
}

HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (region && number == THREADS_SIGNAL)
        return exchange_action(action, old);
    return NEXT(sigaction)(number, action, old);
}

HOOK sighandler_t signal(int number, sighandler_t handler)
{
    if (!region || number != THREADS_SIGNAL)
        return NEXT(signal)(number, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    exchange_action(&action, &action);
    return action.sa_handler;
}

/* Many programs block every signal in their workers. */
static const sigset_t *spare_signal(int how, const sigset_t *set, sigset_t *copy)
{
    if (!region || !set || how == SIG_UNBLOCK)
        return set;
    *copy = *set;
    sigdelset(copy, THREADS_SIGNAL);
    return copy;
}

HOOK int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    return NEXT(pthread_sigmask)(how, spare_signal(how, set, &copy), old);
}

HOOK int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    return NEXT(sigprocmask)(how, spare_signal(how, set, &copy), old);
}
