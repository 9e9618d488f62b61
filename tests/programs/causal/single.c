/* One thread whose use of the CPU is known. usage: single SCENARIO */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "../progress.h"
#include "burn.h"

static _Noreturn void serve(void)
{
    for (;;) {
        COZ_BEGIN("request");
        burn(3); /* inside */
        COZ_END("request");
        burn(3); /* outside */
    }
}

static __attribute__((noinline)) void *xmalloc(size_t size)
{
    return malloc(size) ?: (abort(), NULL);
}

/* Nearly all of the allocator's time goes on giving the large blocks' pages back. */
static _Noreturn void free_large_blocks(void)
{
    enum { SIZE = 40 << 20 };
    for (;;) {
        void *volatile block = xmalloc(SIZE); /* large */
        for (size_t i = 0; i < SIZE; i += 4096)
            ((volatile char *)block)[i] = 1;
        free(block);
        COZ_PROGRESS_NAMED("round");
    }
}

/* One site makes ten times as many blocks as the other. */
static _Noreturn void free_small_blocks(void)
{
    static void *volatile blocks[2][1000];
    for (;;) {
        for (int i = 0; i < 1000; i++)
            blocks[0][i] = xmalloc(400); /* many */
        for (int i = 0; i < 100; i++)
            blocks[1][i] = xmalloc(400); /* few */
        for (int i = 0; i < 1000; i++)
            free(blocks[0][i]);
        for (int i = 0; i < 100; i++)
            free(blocks[1][i]);
        COZ_PROGRESS_NAMED("round");
    }
}

static volatile sig_atomic_t urgent_signals;

static void on_urgent(int number)
{
    urgent_signals += number == SIGURG;
}

static void *wait_forever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static int cancels_a_thread(void)
{
    pthread_t thread;
    void *result = NULL;
    pthread_create(&thread, NULL, wait_forever, NULL);
    usleep(20000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    return result == PTHREAD_CANCELED;
}

/* As PostgreSQL's processes wake one another. */
static int reads_a_blocked_signal(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int file = signalfd(-1, &all, SFD_NONBLOCK);
    burn(20);
    kill(getpid(), SIGURG);
    struct signalfd_siginfo signals[2];
    return read(file, signals, sizeof signals) == sizeof *signals && signals->ssi_signo == SIGURG;
}

static int use_signals(void)
{
    /* The first cancellation installs libc's handler, and the second must find it again. */
    for (int i = 0; i < 2; i++)
        if (!cancels_a_thread())
            return 2;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    burn(20);
    if (signal(SIGURG, on_urgent) != SIG_DFL)
        return 1;
    burn(100); /* signals */
    raise(SIGURG);
    printf("%d\n", urgent_signals);
    return reads_a_blocked_signal() ? 0 : 3;
}

int main(int count, char **words)
{
    const char *scenario = words[count - 1];
    if (strcmp(scenario, "latency") == 0)
        serve();
    if (strcmp(scenario, "large") == 0)
        free_large_blocks();
    if (strcmp(scenario, "small") == 0)
        free_small_blocks();
    if (strcmp(scenario, "signals") == 0)
        return use_signals();
    burn(20); /* once */
    return 0;
}
