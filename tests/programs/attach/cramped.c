/* For each line of input, three threads spin on stacks with no room for a signal's frame: the main
 * one, one that is as old, and a new one. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

enum { PAGE = 4096, ROOM = 512, TURNS = 2000000, SPIN_NANOSECONDS = 120000000 };

#define SPINNER(name)                                                                              \
    static void name(void)                                                                         \
    {                                                                                              \
        for (volatile int i = 0; i < TURNS; i++)                                                   \
            continue;                                                                              \
        last = #name;                                                                              \
    }

static _Thread_local const char *volatile last; /* keeps the functions from being merged */
SPINNER(in_main)
SPINNER(in_older)
SPINNER(in_newer)

static sem_t begun, ended;

static long long cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void spin(void (*spinner)(void))
{
    char *guard = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, PAGE, PROT_NONE);
    for (const long long end = cpu_time() + SPIN_NANOSECONDS; cpu_time() < end;) {
        ucontext_t home, away;
        getcontext(&away);
        away.uc_stack = (stack_t){.ss_sp = guard + PAGE, .ss_size = ROOM};
        away.uc_link = &home;
        makecontext(&away, spinner, 0);
        swapcontext(&home, &away);
    }
}

static void *older(void *unused)
{
    while (sem_wait(&begun) == 0) {
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
        spin(in_older);
        sem_post(&ended);
    }
    return unused;
}

static void *newer(void *unused)
{
    spin(in_newer);
    return unused;
}

int main(void)
{
    pthread_t thread;
    sem_init(&begun, 0, 0);
    sem_init(&ended, 0, 0);
    pthread_create(&thread, NULL, older, NULL);
#ifdef PROFILER_START
    int ProfilerStart(const char *path);
    ((__typeof__(ProfilerStart) *)PROFILER_START)("cpu.prof");
#endif
    for (puts("ready"); fflush(stdout) == 0 && getchar() != EOF; puts("done")) {
        sem_post(&begun);
        sem_wait(&ended);
        pthread_create(&thread, NULL, newer, NULL);
        pthread_join(thread, NULL);
        spin(in_main);
    }
}
