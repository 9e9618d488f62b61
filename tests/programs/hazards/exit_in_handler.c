/* Children call exit from a signal handler that has interrupted malloc, with its lock held.
 * They get away with it unprofiled, so the last snapshot may not ask the allocator anything. */
#include "hazard.h"
#include <signal.h>

static void on_alarm(int number)
{
    (void)number;
    exit(0);
}

static void *nothing(void *arg)
{
    return arg;
}

int main(void)
{
    join(start(nothing, NULL)); /* glibc takes no locks until there has been a thread */
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGALRM, on_alarm);
            ualarm(1000 + 37 * i, 0);
            for (;;)
                churn(32);
        }
        reap(child);
    }
    leak_site();
    return 0;
}
