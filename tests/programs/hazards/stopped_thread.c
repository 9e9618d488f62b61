/* Suspends an allocating thread with a signal, as a collector does, and maps memory meanwhile.
 * The thread may be stopped inside the profiler, and nobody may wait for it for ever. */
#include "hazard.h"
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

static sem_t stopped, resume;

static void on_stop(int number)
{
    (void)number;
    sem_post(&stopped);
    while (sem_wait(&resume) != 0)
        continue;
}

static void *worker(void *arg)
{
    for (;;)
        free(keep(malloc(64)));
    return arg;
}

int main(void)
{
    signal(SIGUSR1, on_stop);
    pthread_t thread = start(worker, NULL);
    usleep(2000);
    CHECK(pthread_kill(thread, SIGUSR1) == 0 && sem_wait(&stopped) == 0);
    for (int i = 0; i < 100; i++)
        CHECK(munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096) == 0);
    sem_post(&resume);
    usleep(20000);
    leak_site();
    return 0;
}
