/* Spends time in known ways. Each scenario prints "function nanoseconds" as it measured them. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "spending.h"

SPENDER(sixty)
SPENDER(thirty)
SPENDER(ten)
SPENDER(brief)
SPENDER(hot)
SPENDER(in_child)

static int64_t scale;

static pthread_t start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static void *share(void *name)
{
    prctl(PR_SET_NAME, name);
    if (strcmp(name, "large") == 0)
        report("sixty", sixty(6 * scale));
    else if (strcmp(name, "middle") == 0)
        report("thirty", thirty(3 * scale));
    else
        report("ten", ten(scale));
    return NULL;
}

static void shares(void)
{
    pthread_t threads[] = {start(share, "large"), start(share, "middle"), start(share, "small")};
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

/* As libraries do for their workers. */
static void masked_shares(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    shares();
}

/* One function, with a cycle as long as the sampling period. */
static void in_step(void)
{
    int64_t times[3] = {0};
    for (int64_t round = 0; round < scale / MILLISECOND; round++) {
        times[0] += sixty(6 * MILLISECOND);
        times[1] += thirty(3 * MILLISECOND);
        times[2] += ten(MILLISECOND);
    }
    report("sixty", times[0]);
    report("thirty", times[1]);
    report("ten", times[2]);
}

static void *short_life(void *sum)
{
    brief(MILLISECOND);
    *(int64_t *)sum += now(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static void short_lives(void)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < scale / MILLISECOND; i++)
        pthread_join(start(short_life, &sum), NULL);
    report("short_life", sum);
}

static void alone(void)
{
    report("hot", hot(scale));
}

static int c11_routine(void *unused)
{
    (void)unused;
    alone();
    return 7;
}

static void c11_thread(void)
{
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, c11_routine, NULL) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == 7);
}

static sem_t done;

static void on_timer(union sigval value)
{
    if (value.sival_int)
        in_child(scale);
    sem_post(&done);
}

static void run_on_libcs_thread(int is_busy)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = on_timer,
                             .sigev_value.sival_int = is_busy};
    sem_init(&done, 0, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    CHECK(sem_wait(&done) == 0);
}

static void libcs_thread_first(void)
{
    run_on_libcs_thread(0);
    int64_t first = sixty(3 * scale), second = thirty(scale);
    report("sixty", first);
    report("thirty", second);
}

static void libcs_thread_busy(void)
{
    run_on_libcs_thread(1);
}

static void *spend_hot(void *unused)
{
    alone();
    return unused;
}

/* libc signals every other thread to make it change too, and waits for them. */
static void changes_group(void)
{
    pthread_t thread = start(spend_hot, NULL);
    for (int i = 0; i < 20; i++)
        CHECK(setgid(getgid()) == 0);
    pthread_join(thread, NULL);
}

/* Too small for a signal's frame with AVX-512. Some processors' kernels refuse it. */
static void small_signal_stack(void)
{
    char *pages = mmap(NULL, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages, 1 << 16, PROT_NONE) == 0);
    const stack_t stack = {.ss_sp = pages + (1 << 16), .ss_size = 2048};
    CHECK(sigaltstack(&stack, NULL) == 0 || errno == ENOMEM);
    spend_hot(NULL);
}

static volatile int own_ticks;

static void count_tick(int number)
{
    own_ticks += number == SIGPROF;
}

static void own_sigprof(void)
{
    signal(SIGPROF, count_tick);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    alone();
    report("ticks", own_ticks);
}

NAMED void in_kernel(void)
{
    for (int64_t begin = now(CLOCK_THREAD_CPUTIME_ID);
         now(CLOCK_THREAD_CPUTIME_ID) - begin < scale;) {
        const size_t SIZE = 128 << 20;
        void *area =
            mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        CHECK(area != MAP_FAILED && munmap(area, SIZE) == 0);
    }
    KEEP_FRAME();
}

static void long_calls(void)
{
    report("hot", hot(scale));
    int64_t begin = now(CLOCK_THREAD_CPUTIME_ID);
    in_kernel();
    report("in_kernel", now(CLOCK_THREAD_CPUTIME_ID) - begin);
}

static void forks(void)
{
    report("hot", hot(scale));
    pid_t child = fork();
    if (child == 0) {
        CHECK(chdir("/") == 0);
        report("in_child", in_child(scale));
        exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    report("child", child);
}

static void execs(void)
{
    report("ten", ten(scale));
    execlp("no-such-program", "x", NULL);
    execl("/proc/self/exe", "spender", "alone", "100", NULL);
}

static void dies(void)
{
    alone();
    raise(SIGKILL);
}

static void toggles(void)
{
    ten(scale);
    raise(SIGUSR2);
    alone();
    raise(SIGUSR2);
    ten(scale);
    raise(SIGUSR2);
    report("thirty", thirty(scale));
}

static int sockets[2];

NAMED void *answer(void *unused)
{
    prctl(PR_SET_NAME, "peer");
    for (char byte; read(sockets[1], &byte, 1) == 1;)
        CHECK(poll(NULL, 0, 60) == 0 && write(sockets[1], &byte, 1) == 1);
    return unused;
}

/* None of these calls is restarted after a signal handler. */
NAMED void network(void)
{
    char byte = 0;
    CHECK(write(sockets[0], &byte, 1) == 1);
    CHECK(poll(&(struct pollfd){sockets[0], POLLIN, 0}, 1, -1) == 1);
    CHECK(read(sockets[0], &byte, 1) == 1);
}

NAMED void compute(void)
{
    for (int64_t end = now(CLOCK_MONOTONIC) + 30 * MILLISECOND; now(CLOCK_MONOTONIC) < end;)
        SPIN();
    KEEP_FRAME();
}

NAMED void rest(void)
{
    CHECK(nanosleep(&(struct timespec){0, 10 * MILLISECOND}, NULL) == 0);
}

NAMED void *serve(void *unused)
{
    void (*const steps[])(void) = {network, compute, rest};
    int64_t times[3] = {0};
    prctl(PR_SET_NAME, "worker");
    for (int64_t end = now(CLOCK_MONOTONIC) + scale; now(CLOCK_MONOTONIC) < end;) {
        for (int i = 0; i < 3; i++) {
            times[i] -= now(CLOCK_MONOTONIC);
            steps[i]();
            times[i] += now(CLOCK_MONOTONIC);
        }
    }
    report("network", times[0]);
    report("compute", times[1]);
    report("rest", times[2]);
    return unused;
}

static void start_peer(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    start(answer, NULL);
}

static void waits(void)
{
    start_peer();
    serve(NULL);
}

NAMED void *idle(void *unused)
{
    pause();
    CHECK(!"woken");
    return unused;
}

static void waits_in_worker(void)
{
    start_peer();
    for (int i = 0; i < 100; i++)
        start(idle, NULL);
    pthread_join(start(serve, NULL), NULL);
}

static volatile int is_over;

/* A scan often finds this thread inside a sample, with the block's pointer in the registers
 * that the kernel has saved. */
NAMED void *hold_in_register(void *unused)
{
    enum { SAMPLE_SIGNAL = 33 };
    const siginfo_t info = {.si_code = SI_TIMER};
    long pid = getpid(), id = syscall(SYS_gettid);
    uintptr_t hidden = ~(uintptr_t)malloc(1000);
#ifdef __x86_64__
    register const siginfo_t *fourth __asm__("r10") = &info;
    /* r9 is one that no function saves. */
    __asm__ volatile("movq %[hidden], %%r9\n\tnotq %%r9\n"
                     "1:\tmovl %[call], %%eax\n\tsyscall\n\tcmpl $0, %[over]\n\tje 1b\n\t"
                     "movq %%r9, %[hidden]"
                     : [hidden] "+m"(hidden)
                     : [call] "i"(SYS_rt_tgsigqueueinfo), "D"(pid), "S"(id), "d"(SAMPLE_SIGNAL),
                       "r"(fourth), [over] "m"(is_over)
                     : "rax", "rcx", "r9", "r11", "memory");
    free((void *)hidden);
#endif
    return unused;
}

NAMED void *nap(void *unused)
{
    while (!is_over)
        rest();
    return unused;
}

static void holds_in_registers(void)
{
    pthread_t threads[15];
    for (int i = 0; i < 15; i++)
        threads[i] = start(i ? nap : hold_in_register, NULL);
    for (int64_t round = 0; round < scale / MILLISECOND / 10; round++) {
        rest();
        void *volatile block = malloc(20000);
        free(block);
    }
    is_over = 1;
    for (int i = 0; i < 15; i++)
        pthread_join(threads[i], NULL);
}

/* The block makes a snapshot due, whose scan pauses the other thread. */
static void works_after_a_scan(void)
{
    pthread_t napper = start(nap, NULL);
    rest();
    void *volatile block = malloc(100000);
    free(block);
    alone();
    is_over = 1;
    pthread_join(napper, NULL);
}

static void undumpable(void)
{
    CHECK(getuid() != 0 || setuid(65534) == 0);
    prctl(PR_SET_DUMPABLE, 0);
    waits();
}

int main(int count, char **words)
{
#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(shares),
        SCENARIO(masked_shares),
        SCENARIO(in_step),
        SCENARIO(short_lives),
        SCENARIO(alone),
        SCENARIO(c11_thread),
        SCENARIO(libcs_thread_first),
        SCENARIO(libcs_thread_busy),
        SCENARIO(changes_group),
        SCENARIO(small_signal_stack),
        SCENARIO(own_sigprof),
        SCENARIO(long_calls),
        SCENARIO(forks),
        SCENARIO(execs),
        SCENARIO(dies),
        SCENARIO(toggles),
        SCENARIO(waits),
        SCENARIO(waits_in_worker),
        SCENARIO(undumpable),
        SCENARIO(holds_in_registers),
        SCENARIO(works_after_a_scan),
    };
    CHECK(count == 3);
    scale = strtol(words[2], NULL, 10) * MILLISECOND;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(words[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
