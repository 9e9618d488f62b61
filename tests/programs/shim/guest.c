/* Programs that a profiler's locks, thread, live profile or files could harm. */
#include "scenario.h"
#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

static sem_t paused;
static int gate[2];
static volatile sig_atomic_t forks;

static void on_pause(int number)
{
    char byte = (char)number;
    sem_post(&paused);
    CHECK(read(gate[0], &byte, 1) == 1);
}

/* Too large for a thread's cache, so that it is mostly inside the arena's lock. */
static void *allocate_for_ever(void *unused)
{
    for (;;)
        free(keep(malloc(40000)));
    return unused;
}

static void pauses_thread(void)
{
    CHECK(sem_init(&paused, 0, 0) == 0 && pipe(gate) == 0);
    signal(SIGUSR1, on_pause);
    pthread_t worker = start(allocate_for_ever, NULL);
    for (int round = 0; round < 20; round++) {
        usleep(2000);
        CHECK(pthread_kill(worker, SIGUSR1) == 0 && sem_wait(&paused) == 0);
        surge();
        CHECK(round == 19 || write(gate[1], "", 1) == 1);
    }
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void has_threads(void)
{
    start(idle, NULL);
    leak(100, 100000);
}

static void *end_at_once(void *unused)
{
    return unused;
}

static void forgets_threads(void)
{
    for (int i = 0; i < 4; i++, usleep(20000))
        start(end_at_once, NULL);
}

static void on_alarm(int number)
{
    pid_t child = fork();
    if (child == 0)
        _exit(number != SIGALRM);
    reap(child);
    if (++forks < 30)
        ualarm(1000, 0);
}

static void forks_in_handler(void)
{
    CHECK(__libc_single_threaded);
    signal(SIGALRM, on_alarm);
    ualarm(1000, 0);
    while (forks < 30)
        free(keep(malloc(2000)));
}

static void changes_user(void)
{
    CHECK(setresuid(65534, 65534, 65534) == 0);
    meet_test();
}

static void *await_end(void *is_over)
{
    meet_test();
    *(volatile int *)is_over = 1;
    return NULL;
}

SITE(kept)
{
    leak(1, 1111);
}

/* The test has its turn while this allocates, or with an argument, while it is idle. */
static void allocates(void)
{
    static volatile int is_over;
    kept();
    if (scenario_arguments[0]) {
        meet_test();
    } else {
        churn(5000);
        for (start(await_end, (void *)&is_over); !is_over;)
            churn(32);
    }
    churn(32);
}

static void own_bus_error(void)
{
    churn(5000);
    int file = memfd_create("empty", 0);
    *(volatile char *)mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0) = 1;
}

static void execs(void)
{
    leak(100, 10000);
    for (int i = 0; i < 3; i++)
        execl("/nonexistent", "none", NULL);
    execle("/bin/true", "true", NULL, (char *[]){NULL});
}

/* It must be the first process of a pid namespace. */
static void reuses_pid(void)
{
    for (int round = 0; round < 3; round++) {
        FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
        CHECK(getpid() == 1 && last && fputs("99", last) >= 0 && fclose(last) == 0);
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        reap(child);
        usleep(20000); /* start times count in hundredths of a second */
    }
}

NOINLINE static void branch(int depth)
{
    if (!depth) {
        leak(1, 16);
        return;
    }
    branch(depth - 1);
    keep(NULL);
    branch(depth - 1);
    keep(NULL);
}

/* The first argument is the power of two of its sites. Its last child does not exec. */
static void forks_often(void)
{
    branch(atoi(scenario_arguments[0]));
    for (int left = atoi(scenario_arguments[1]); left >= 0; left--) {
        pid_t child = fork();
        if (child == 0 && left)
            execle("/bin/true", "true", NULL, (char *[]){NULL});
        if (child == 0) {
            char line[16]; /* dprintf would allocate, and so might publish the sites already */
            CHECK(write(STDOUT_FILENO, line, (size_t)sprintf(line, "%d\n", getpid())) > 0);
            meet_test();
            usleep(30000);
            kept();
            meet_test();
            _exit(0);
        }
        reap(child);
    }
}

static void maps(void)
{
    int count = atoi(scenario_arguments[0]);
    char **pages = calloc(count, sizeof *pages);
    for (int i = 0; i < count; i++)
        pages[i] = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < count; i++)
        CHECK(munmap(pages[i], 4096) == 0);
    free((void *)pages);
}

/* Each name makes the library another module. */
static void loads_many(void)
{
    for (int i = 0; i < atoi(scenario_arguments[1]); i++) {
        char name[4096];
        snprintf(name, sizeof name, "%s/%d.so", scenario_arguments[2], i);
        CHECK(symlink(scenario_arguments[0], name) == 0);
        void *library = dlopen(name, RTLD_NOW);
        CHECK(library && unlink(name) == 0);
        keep(((void *(*)(size_t))dlsym(library, "give"))(77));
        dlclose(library);
    }
}

SCENARIOS(SCENARIO(loads_many), SCENARIO(forgets_threads), SCENARIO(pauses_thread),
          SCENARIO(has_threads), SCENARIO(forks_in_handler), SCENARIO(changes_user),
          SCENARIO(allocates), SCENARIO(own_bus_error), SCENARIO(execs), SCENARIO(reuses_pid),
          SCENARIO(forks_often), SCENARIO(maps))
