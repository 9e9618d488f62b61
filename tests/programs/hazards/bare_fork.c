/* Forks without running any handler, while another thread is busy inside the profiler.
 * Each child must exit at once, and must not pass for the parent. */
#include "hazard.h"
#include <signal.h>
#include <sys/syscall.h>

static void *worker(void *arg)
{
    for (;;)
        churn(500);
    return arg;
}

int main(void)
{
    start(worker, NULL);
    for (int i = 0; i < 60; i++) {
        pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0)
            _exit(0);
        reap(child);
    }
    leak_site();
    return 0;
}
