/* Keeps blocks where no scan can see them, or asks for them to be ignored, or loses them in places
 * that look like roots. */
#include "../shim/scenario.h"

#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

#define OPTIONAL __attribute__((weak))
void __lsan_ignore_object(const void *block) OPTIONAL, __lsan_disable(void) OPTIONAL,
    __lsan_enable(void) OPTIONAL, __lsan_do_leak_check(void) OPTIONAL;
int mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size) OPTIONAL;
void *mallocx(size_t size, int flags) OPTIONAL;

#define SECRET 0x5a17c3e99d24b6f1UL
enum { COUNT = 100, NOBODY = 65534 };

static volatile uintptr_t encoded[COUNT];

NOINLINE static void wipe_stack(void)
{
    char area[16384];
    keep(memset(keep(area), 0, sizeof area));
}

SITE(hide)
{
    for (int i = 0; i < COUNT; i++)
        encoded[i] = (uintptr_t)keep(malloc(4000)) ^ SECRET;
}

SITE(lose)
{
    leak(COUNT, 1000);
}

/* After the test's first scan it frees or writes the hidden blocks, as its argument says. */
static void hidden(void)
{
    for (int round = 0; round < 2; round++) {
        hide();
        lose();
        wipe_stack();
        meet_test();
        for (int i = 0; i < COUNT; i++) {
            char *block = (char *)(encoded[i] ^ SECRET);
            if (strcmp(scenario_arguments[0], "free") == 0)
                free(block);
            else
                *(volatile char *)block += 1;
        }
    }
    wipe_stack();
}

/* Keeps its youngest block out of sight for a while, as a register would, and loses the others. */
static void in_flight(void)
{
    hide();
    wipe_stack();
    meet_test();
    free((void *)(encoded[COUNT - 1] ^ SECRET));
}

static volatile int is_exiting;

__attribute__((destructor)) static void note_exit(void)
{
    is_exiting = 1;
}

static void *exit_soon(void *status)
{
    exit((int)(intptr_t)status);
}

/* The scan of so many blocks outlasts both the main thread and the timer. */
static void overtaken(void)
{
    for (int i = 0; i < 1000000; i++)
        keep(malloc(8));
    if (strcmp(scenario_arguments[0], "alarm") == 0) {
        ualarm(30000, 0);
        exit(3);
    }
    start(exit_soon, (void *)3);
    while (!is_exiting)
        usleep(1000);
    usleep(30000);
}

SITE(ignore)
{
    void **owner = malloc(6000);
    *owner = malloc(70);
    __lsan_ignore_object(owner);
    __lsan_disable();
    leak(3, 50);
    __lsan_enable();
    /* The next block at this address is not ignored. */
    void *freed = malloc(1000);
    __lsan_ignore_object(freed);
    free(freed);
}

static void *volatile table;

static void sanitized(void)
{
    table = malloc(500);
    ignore();
    lose();
    wipe_stack();
    __lsan_do_leak_check();
    table = NULL;
}

static void perturbed(void)
{
    CHECK(mallopt(M_PERTURB, 0x55) == 1);
    for (size_t size = 40; size < 100000; size *= 3) {
        const volatile unsigned char *block = keep(malloc(size));
        CHECK(block[0] == 0xaa && block[size - 1] == 0xaa);
    }
}

static void *use_job(void *job)
{
    return job;
}

SITE(start_with_a_job)
{
    pthread_join(start(use_job, malloc(1000)), NULL);
}

static void joined(void)
{
    start_with_a_job();
    wipe_stack();
}

static void end_now(void)
{
    exit(0);
}

static void on_signal(int number)
{
    (void)number;
    _exit(0);
}

NOINLINE static void leave_from(char *stack, size_t size)
{
    void *volatile held = malloc(1000);
    static ucontext_t here, there;
    if (strcmp(scenario_arguments[0], "signal") == 0) {
        CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL) == 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
                  NULL);
        raise(SIGUSR1);
    }
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&there, end_now, 0);
    swapcontext(&here, &there);
    free(held);
}

static void on_local_array(void)
{
    char stack[256 << 10];
    leave_from(stack, sizeof stack);
    keep(stack);
}

SITE(fill_arena)
{
    enum { NO_CACHE = 1 << 8, ARENA_SHIFT = 20 };
    unsigned arena;
    char name[32];
    CHECK(mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) == 0);
    for (size_t size = 8; size < 40000; size += 97)
        keep(mallocx(size, (int)(arena + 1) << ARENA_SHIFT | NO_CACHE));
    snprintf(name, sizeof name, "arena.%u.%s", arena, scenario_arguments[0]);
    CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
}

static void arena(void)
{
    lose();
    fill_arena();
    wipe_stack();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void dropping_root(void)
{
    start(idle, NULL);
    CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    lose();
    wipe_stack();
}

/* Nobody but root can ever open the child's memory. */
static void undumpable_child(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    pid_t child = fork();
    if (child) {
        reap(child);
        return;
    }
    lose();
    wipe_stack();
}

/* The record of these blocks would take 16 MiB. */
static void near_the_limit(void)
{
    enum { MIB = 1 << 20, SIZE = 504 };
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%zu", &pages) == 1);
    rlim_t limit = pages * (size_t)getpagesize() + (256 + 8) * MIB;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    leak(256 * MIB / (SIZE + 8), SIZE);
}

SCENARIOS(SCENARIO(hidden), SCENARIO(in_flight), SCENARIO(overtaken), SCENARIO(sanitized),
          SCENARIO(perturbed), SCENARIO(joined), SCENARIO(on_local_array), SCENARIO(arena),
          SCENARIO(dropping_root), SCENARIO(undumpable_child), SCENARIO(near_the_limit))
