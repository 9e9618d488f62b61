/* Raises a profiler's signal as its timer would, some 30 frames down, and prints the nanoseconds of
 * CPU time that each one cost. The innermost frames change from one sample to the next.
 * Arguments: the signal, or 0 for an empty handler; and the number of samples. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline)) void
#define KEEP_FRAME(mark) __asm__ volatile("" : : "i"(mark))

enum { FIXED_FRAMES = 20, CHANGING_FRAMES = 6 };

static int number, pid;
static long samples;

/* NOLINTBEGIN(misc-no-recursion): it makes the stack */
FRAME branch(unsigned path, int depth)
{
    if (!depth) {
        syscall(SYS_rt_tgsigqueueinfo, pid, pid, number, &(siginfo_t){.si_code = SI_TIMER});
        KEEP_FRAME(0);
    } else if (path & 1) {
        branch(path >> 1, depth - 1);
        KEEP_FRAME(1);
    } else {
        branch(path >> 1, depth - 1);
        KEEP_FRAME(2);
    }
}

FRAME descend(int depth)
{
    for (long i = 0; !depth && i < samples; i++)
        branch((unsigned)i, CHANGING_FRAMES);
    if (depth)
        descend(depth - 1);
    KEEP_FRAME(0);
}
/* NOLINTEND(misc-no-recursion) */

static void do_nothing(int unused)
{
    (void)unused;
}

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    pid = getpid();
    number = (int)strtol(words[1], NULL, 10) ?: SIGUSR1;
    samples = strtol(words[2], NULL, 10);
    signal(SIGUSR1, do_nothing);
    double began = cpu_time();
    descend(FIXED_FRAMES);
    printf("%f\n", (cpu_time() - began) / (double)samples);
    return 0;
}
