/* Lets seccomp kill it at a return from a signal handler, while three threads use the CPU. */
#include "../shim/filter.h"
#include "burn.h"

#include <pthread.h>

static void *work(void *unused)
{
    burn(150);
    return unused;
}

int main(void)
{
    pthread_t older, younger;
    CHECK(pthread_create(&older, NULL, work, NULL) == 0);
    burn(20);
    confine((int[]){SYS_rt_sigreturn}, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, 1);
    CHECK(pthread_create(&younger, NULL, work, NULL) == 0);
    work(NULL);
    CHECK(pthread_join(older, NULL) == 0 && pthread_join(younger, NULL) == 0);
    return 0;
}
