/* The courses that a process's life can take, for the tests of triggers, files and faults. */
#include "scenario.h"
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { MIB = 1 << 20 };

SITE(in_parent)
{
    leak(1, 1111);
}

SITE(in_child)
{
    leak(1, 2222);
}

/* 100 MiB allocated and freed, a MiB at a time. */
static void pass_through(void)
{
    for (int i = 0; i < 100; i++)
        free(keep(malloc(MIB)));
}

/* Twice up to 100 MiB and down again. */
static void two_hills(void)
{
    for (int hill = 0; hill < 2; hill++) {
        void *blocks[100];
        for (int i = 0; i < 100; i++)
            blocks[i] = keep(malloc(MIB));
        for (int i = 0; i < 100; i++)
            free(blocks[i]);
    }
}

static void idle(void)
{
    in_parent();
    meet_test();
}

/* Allocates 2 GiB, enough for a snapshot, at each of the test's turns. */
static void surges(void)
{
    for (int turns = atoi(scenario_arguments[0]); turns > 0; turns--) {
        meet_test();
        surge();
    }
}

static void raises(void)
{
    for (int i = 0; i < 5; i++)
        raise(SIGUSR2);
}

static void *allocate_for_ever(void *arg)
{
    for (;;) {
        churn(64);
        usleep(200);
    }
    return arg;
}

static void crowd(void)
{
    for (int i = 0; i < 64; i++)
        start(allocate_for_ever, NULL);
    meet_test();
}

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
    (void)number;
    handled++;
}

static void takes_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR2) == 0);
    usleep(20000);
    CHECK(sigwaitinfo(&set, NULL) == SIGUSR2);
    signal(SIGUSR2, count_signal);
    CHECK(sigprocmask(SIG_UNBLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR2) == 0 &&
          handled == 1);
}

static void child(void)
{
    in_child();
    printf("%d\n", getpid());
    fflush(stdout);
}

static void family(void)
{
    char *words[] = {"lives", "child", NULL};
    in_parent();
    pid_t pid = fork();
    if (pid == 0) {
        child();
        exit(0);
    }
    reap(pid);
    CHECK(chdir("/") == 0 && posix_spawn(&pid, "/proc/self/exe", NULL, NULL, words, environ) == 0);
    reap(pid);
}

/* The signal comes before the child has run at all. */
static void idle_child(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        child();
        meet_test();
        _exit(0);
    }
    if (getenv("HEAPPROFILESIGNAL"))
        kill(pid, SIGUSR2);
    reap(pid);
}

static void ends(void)
{
    in_parent();
    const char *how = scenario_arguments[0];
    if (strcmp(how, "_exit") == 0)
        _exit(3);
    if (strcmp(how, "_Exit") == 0)
        _Exit(3);
    quick_exit(3);
}

static void changes_user(void)
{
    surge();
    CHECK(setuid(65534) == 0);
    surge();
}

/* Writes snapshots to the spool, while a child keeps emptying that file and restoring its length.
 */
static void loses_spool(void)
{
    const int spool = open("heap.spool", O_RDWR | O_CREAT, 0644);
    CHECK(setuid(65534) == 0);
    const off_t size = lseek(spool, 0, SEEK_END);
    const pid_t parent = getpid();
    if (fork() == 0) {
        for (int i = 0; getppid() == parent && ftruncate(spool, i % 2 ? size : 0) == 0; i++)
            usleep(i % 2 ? i % 300 : 0);
        _exit(0);
    }
    for (int i = 0; i < 5; i++)
        pass_through();
}

/* Runs out of address space while it has a block to cut new stacks and samples from. */
static void no_memory(void)
{
    enum { COUNT = 200000 };
    static void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = keep(malloc(400));
    keep(malloc(400));
    for (int i = 0; i < COUNT; i++)
        free(blocks[i]);

    struct rlimit before, none;
    CHECK(getrlimit(RLIMIT_AS, &before) == 0);
    none = (struct rlimit){0, before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &none) == 0);
    leak(4 * COUNT, 24);
    CHECK(setrlimit(RLIMIT_AS, &before) == 0);
    in_parent();
}

/* Touches every part of the shim that makes a system call. */
static void tour(void)
{
    in_parent();
    surge();
    munmap(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB);
    puts("done");
}

SCENARIOS(SCENARIO(pass_through), SCENARIO(two_hills), SCENARIO(idle), SCENARIO(surges),
          SCENARIO(raises), SCENARIO(crowd), SCENARIO(takes_signal), SCENARIO(child),
          SCENARIO(family), SCENARIO(idle_child), SCENARIO(ends), SCENARIO(changes_user),
          SCENARIO(loses_spool), SCENARIO(no_memory), SCENARIO(tour))
