/* Five threads are detached while they run, five detach themselves, and five are forgotten. */
#include "../hazards/hazard.h"

static void *nap(void *detaches)
{
    if (detaches)
        CHECK(pthread_detach(pthread_self()) == 0);
    usleep(20000);
    return NULL;
}

NOINLINE static void forget(void)
{
    keep((void *)start(nap, NULL));
}

int main(void)
{
    for (int i = 0; i < 5; i++) {
        CHECK(pthread_detach(start(nap, NULL)) == 0);
        start(nap, "itself");
    }
    for (volatile int i = 0; i < 5; i++)
        forget();
    usleep(200000);
    return 0;
}
