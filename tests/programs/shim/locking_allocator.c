/* An allocator linked into the program, which holds its lock across fork as real ones do. Its fork
 * handlers are registered after the shim's. The child waits for its timer's snapshot. */
#include "scenario.h"

/* dprintf would allocate. */
#undef CHECK
#define CHECK(condition) ((condition) ? (void)0 : abort())

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);

static volatile int is_forking;

/* A call during the fork would deadlock in a real allocator. */
void *malloc(size_t size)
{
    CHECK(!is_forking);
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    CHECK(!is_forking);
    return __libc_calloc(count, size);
}

void free(void *block)
{
    CHECK(!is_forking);
    __libc_free(block);
}

static void before_fork(void)
{
    is_forking = 1;
}

static void after_fork(void)
{
    is_forking = 0;
}

static void await_snapshot(void)
{
    char name[64];
    snprintf(name, sizeof name, "heap_%d.0001.heap", getpid());
    for (int i = 0; access(name, F_OK) != 0; i++, usleep(10000))
        CHECK(i < 3000);
    dprintf(STDOUT_FILENO, "served\n");
    _exit(0);
}

static void forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
    pid_t child = fork();
    if (child == 0)
        await_snapshot();
    reap(child);
}

static void becomes_daemon(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
    CHECK(daemon(1, 1) == 0);
    await_snapshot();
}

SCENARIOS(SCENARIO(forks), SCENARIO(becomes_daemon))
