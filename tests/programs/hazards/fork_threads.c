/* Forks repeatedly while other threads allocate, and returns from main with them still running.
 * Each child must be able to allocate, and exit must not trip over the running threads. */
#include "hazard.h"

static void *worker(void *arg)
{
    for (;;) {
        churn(500);
        usleep(50);
    }
    return arg;
}

static void in_fork_handler(void)
{
    churn(32);
}

int main(void)
{
    CHECK(pthread_atfork(in_fork_handler, in_fork_handler, in_fork_handler) == 0);
    for (int i = 0; i < 3; i++)
        start(worker, NULL);
    for (int i = 0; i < 150; i++) {
        pid_t child = fork();
        if (child == 0) {
            churn(128);
            _exit(0);
        }
        reap(child);
    }
    leak_site();
    return 0;
}
