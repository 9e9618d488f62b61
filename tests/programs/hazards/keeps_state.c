/* Allocates, and sets off dumps, with errno set, floating-point traps on and a cancellation
 * pending. The three must come through as they were. */
#include "hazard.h"
#include <fenv.h>

static volatile int finished;

static void *with_cancellation_pending(void *arg)
{
    pthread_cancel(pthread_self());
    churn(256);
    surge();
    finished = 1;
    pthread_testcancel();
    return arg;
}

int main(void)
{
    for (int i = 0; i < 2000; i++) {
        void *block = keep(malloc(i % 500 ? 4000 : (size_t)600 << 20));
        errno = EDOM;
        free(keep(block));
        CHECK(*(volatile int *)&errno == EDOM);
        keep(malloc(8));
        CHECK(*(volatile int *)&errno == EDOM);
    }
    CHECK(join(start(with_cancellation_pending, NULL)) == PTHREAD_CANCELED && finished);

    feclearexcept(FE_ALL_EXCEPT);
    churn(2000);
    surge();
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
    feenableexcept(FE_ALL_EXCEPT);
    leak_site();
    return 0;
}
