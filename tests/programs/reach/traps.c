/* Keeps the only pointer to each block where a scan could miss it, and exits with threads running.
 * With the argument "drop", each pointer is thrown away instead, and every block is lost. */
#include "../hazards/hazard.h"

#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { SIZE = 1000 };

static bool drops;
static sem_t ready;

/* The block's address travels with this added, so that no copy on the way keeps it alive. */
#define DISGUISE (1UL << 45)
#define MAKE() ((uintptr_t)keep((char *)keep(malloc(SIZE)) + DISGUISE))
#define KEPT(value) (drops ? 0 : (value))
#define REAL(hidden) (((uintptr_t)keep((void *)(hidden)) & -(uintptr_t)!drops) - KEPT(DISGUISE))
#define TRAP(name) NOINLINE static void trap_##name(void)

static volatile uintptr_t interior, low_tag, high_tag, inverted, holder;
static volatile struct __attribute__((packed, aligned(8))) {
    char before[3];
    uintptr_t pointer;
    char after[5];
} packed;
static __thread volatile uintptr_t per_thread;

/* clang-format off */
TRAP(interior) { interior = REAL(MAKE()) + SIZE - 1; }
TRAP(low_tag) { low_tag = REAL(MAKE()) | 3; }
TRAP(high_tag) { high_tag = REAL(MAKE()) | 0xfffaUL << 48; }
TRAP(inverted) { inverted = ~REAL(MAKE()); }
TRAP(unaligned) { packed.pointer = REAL(MAKE()); }
TRAP(thread_variable) { per_thread = REAL(MAKE()); }
/* clang-format on */

NOINLINE static uintptr_t *make_holder(size_t size)
{
    return (uintptr_t *)(holder = (uintptr_t)malloc(size));
}

TRAP(beyond_the_requested_size)
{
    volatile uintptr_t *block = make_holder(100);
    block[malloc_usable_size((void *)block) / sizeof *block - 1] = REAL(MAKE());
}

TRAP(epoll)
{
    int ends[2], set = epoll_create1(0);
    CHECK(pipe(ends) == 0);
    struct epoll_event event = {EPOLLIN, {.u64 = REAL(MAKE())}};
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
    explicit_bzero(&event, sizeof event);
}

TRAP(timer)
{
    struct sigevent event = {.sigev_signo = SIGUSR1, .sigev_value.sival_ptr = (void *)REAL(MAKE())};
    int id;
    CHECK(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &id) == 0);
    explicit_bzero(&event, sizeof event);
}

NOINLINE static void map_with(uintptr_t hidden, int flags, int advice, int protection)
{
    size_t size = 1 << 16;
    uintptr_t *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    CHECK(pool != MAP_FAILED);
    pool[777] = REAL(hidden);
    CHECK(madvise(pool, size, advice) == 0 && mprotect(pool, size, protection) == 0);
    keep(NULL);
}

/* clang-format off */
#define WRITABLE (PROT_READ | PROT_WRITE)
TRAP(pool) { map_with(MAKE(), MAP_PRIVATE, MADV_NORMAL, WRITABLE); keep(NULL); }
TRAP(shared) { map_with(MAKE(), MAP_SHARED, MADV_NORMAL, WRITABLE); keep(NULL); }
TRAP(read_only) { map_with(MAKE(), MAP_PRIVATE, MADV_NORMAL, PROT_READ); keep(NULL); }
TRAP(no_access) { map_with(MAKE(), MAP_PRIVATE, MADV_NORMAL, PROT_NONE); keep(NULL); }
TRAP(not_forked) { map_with(MAKE(), MAP_PRIVATE, MADV_DONTFORK, WRITABLE); keep(NULL); }
TRAP(wiped) { map_with(MAKE(), MAP_PRIVATE, MADV_WIPEONFORK, WRITABLE); keep(NULL); }
/* clang-format on */

/* As `new T[0]` does: the block holds the count, and the pointer is behind it. */
TRAP(empty_array)
{
    static volatile uintptr_t array;
    array = REAL((uintptr_t)keep(calloc(1, 8)) + 8 + DISGUISE);
    (void)array;
}

/* As nginx does: it replaces an entry of the array that the shim has moved, and then the array. */
TRAP(environment)
{
    char *entry = strdup("HEAPPROFILE=other");
    CHECK(drops || putenv(entry) == 0);
    static char *no_variables[1];
    environ = no_variables;
    keep(NULL);
}

TRAP(own_break)
{
    *(volatile uintptr_t *)sbrk(4096) = REAL(MAKE());
}

static ucontext_t outside, inside;

TRAP(coroutine)
{
    volatile uintptr_t local = REAL(MAKE());
    swapcontext(&inside, &outside);
    (void)local;
}

/* Overwrites the dead part of the stack, and the registers that a call may change. */
NOINLINE static void scrub(void)
{
    char area[4096];
    memset(keep(area), 0, sizeof area);
    keep(area);
    CHECK(sem_post(&ready) == 0);
}

#ifdef __x86_64__
#define SPIN_WITH(move, hidden)                                                                    \
    __asm__ volatile("xor %%eax, %%eax; xor %%ecx, %%ecx; xor %%r8d, %%r8d; xor %%r9d, %%r9d;"     \
                     "xor %%r10d, %%r10d; sub %1, %0;" move "; movq $1, (%2);"                     \
                     "1: mov $24, %%eax; syscall; jmp 1b"                                          \
                     : "+D"(hidden)                                                                \
                     : "S"(drops ? (hidden) : DISGUISE), "d"(&is_spinning))

static volatile long is_spinning;

NOINLINE static void *trap_register(void *unused)
{
    uintptr_t hidden = MAKE();
    scrub();
    SPIN_WITH("mov %0, %%r13; xor %k0, %k0", hidden);
    return unused;
}

NOINLINE static void *trap_vector_register(void *unused)
{
    uintptr_t hidden = MAKE();
    scrub();
    SPIN_WITH("movq %0, %%xmm9; xor %k0, %k0", hidden);
    return unused;
}
#endif

NOINLINE static void *trap_other_stack(void *unused)
{
    volatile uintptr_t local = REAL(MAKE());
    scrub();
    pause();
    return local ? unused : NULL;
}

NOINLINE static void *trap_thread_key(void *unused)
{
    pthread_key_t key;
    CHECK(pthread_key_create(&key, NULL) == 0 &&
          pthread_setspecific(key, (void *)REAL(MAKE())) == 0);
    scrub();
    pause();
    return unused;
}

NOINLINE static void *trap_unjoined_result(void *unused)
{
    uintptr_t hidden = MAKE();
    (void)unused;
    scrub();
    return (void *)REAL(hidden);
}

static void run_thread(void *(*body)(void *))
{
    start(body, NULL);
    CHECK(sem_wait(&ready) == 0);
}

int main(int argc, char **argv)
{
    drops = argc > 1 && strcmp(argv[1], "drop") == 0;
    bool is_plain = argc > 2; /* for an emulator: it maps pages its own way */
    CHECK(sem_init(&ready, 0, 0) == 0);
    if (!is_plain) {
        run_thread(trap_other_stack);
        run_thread(trap_thread_key);
        run_thread(trap_unjoined_result);
#ifdef __x86_64__
        for (int i = 0; i < 2; i++) {
            is_spinning = false;
            run_thread(i ? trap_register : trap_vector_register);
            while (!is_spinning)
                sched_yield();
        }
#endif
        trap_not_forked();
        trap_wiped();
        trap_shared();
        trap_timer();
    }
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    makecontext(&inside, trap_coroutine, 0);
    swapcontext(&outside, &inside);
    if (drops)
        memset(inside.uc_stack.ss_sp, 0, inside.uc_stack.ss_size);

    void (*const traps[])(void) = {trap_interior,
                                   trap_low_tag,
                                   trap_high_tag,
                                   trap_inverted,
                                   trap_unaligned,
                                   trap_epoll,
                                   trap_pool,
                                   trap_read_only,
                                   trap_no_access,
                                   trap_environment,
                                   trap_empty_array,
                                   trap_thread_variable,
                                   trap_beyond_the_requested_size,
                                   trap_own_break};
    for (size_t i = 0; i < sizeof traps / sizeof *traps; i++)
        traps[i]();
}
