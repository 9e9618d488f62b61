/* A handler asks for a signal stack, though its thread has none, and so counts on the thread's own.
 */
#include "hazard.h"
#include <signal.h>

enum { MIB = 1 << 20, PAGE = 4096 };

static __thread size_t depth;

static void go_deep(int number)
{
    volatile char *text = __builtin_alloca(depth);
    for (size_t left = depth; left; left -= PAGE)
        text[left - 1] = (char)number;
}

static void *take_signal(void *bytes)
{
    depth = (size_t)bytes;
    CHECK(raise(SIGUSR1) == 0);
    return NULL;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = go_deep, .sa_flags = SA_ONSTACK}, NULL);
    take_signal((void *)MIB);
    join(start(take_signal, (void *)MIB));
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 24UL * MIB) == 0);
    CHECK(pthread_create(&thread, &attributes, take_signal, (void *)(20UL * MIB)) == 0);
    join(thread);
    leak_site();
    return 0;
}
