#include "shim/base/os.h"

#include "common/units.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

static int (*fast_clock)(clockid_t, struct timespec *);
static uint64_t mapped_bytes;

void os_use_fast_clock(void *clock_gettime)
{
    fast_clock = (int (*)(clockid_t, struct timespec *))clock_gettime;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0, 0};
    if (fast_clock)
        fast_clock(clock, &time);
    else
        OS_CALL(SYS_clock_gettime, clock, &time);
    return (uint64_t)(time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec);
}

uint64_t os_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t os_now_coarse(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

uint64_t os_unix_time(void)
{
    return read_clock(CLOCK_REALTIME);
}

int os_pid(void)
{
    return (int)OS_CALL(SYS_getpid);
}

size_t os_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

static void *map(size_t size, int flags)
{
    long address =
        OS_CALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);
    if (address < 0)
        return NULL;
    __atomic_fetch_add(&mapped_bytes, size, __ATOMIC_RELAXED);
    return (void *)address;
}

void *os_map(size_t size)
{
    return map(size, 0);
}

void *os_map_resident(size_t size)
{
    return map(size, MAP_POPULATE);
}

void os_unmap(void *address, size_t size)
{
    if (address && OS_CALL(SYS_munmap, address, size) == 0)
        __atomic_fetch_sub(&mapped_bytes, size, __ATOMIC_RELAXED);
}

uint64_t os_mapped_bytes(void)
{
    return __atomic_load_n(&mapped_bytes, __ATOMIC_RELAXED);
}

bool os_is_readable(uintptr_t address)
{
    /* The kernel has to read the word to compare it, and every sandbox allows futex. */
    const struct timespec no_wait = {0, 0};
    long result = OS_CALL(SYS_futex, address, FUTEX_WAIT_PRIVATE, 0x5eed1e55, &no_wait);
    return result == -EAGAIN || result == -ETIMEDOUT;
}

bool os_wait(uint32_t *word, uint32_t expected, uint64_t timeout)
{
    const struct timespec limit = {(time_t)(timeout / NANOSECONDS_PER_SECOND),
                                   (long)(timeout % NANOSECONDS_PER_SECOND)};
    long result = OS_CALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, timeout ? &limit : NULL);
    return result != -ETIMEDOUT;
}

void os_wake(uint32_t *word)
{
    OS_CALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

/* gcc has the builtin for x86-64 only from version 11. */
static void *thread_pointer(void)
{
#ifdef __x86_64__
    void *pointer;
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

bool os_run_thread(int (*work)(void *), void *context, char *stack_top)
{
    /* A pthread would allocate. These are a pthread's flags, which emulators and sandboxes know. */
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    pid_t running = 0;

    /* No handler may run here while the thread-local data is lent out. */
    uint64_t mask = os_block_signals(UINT64_MAX);
    int saved = errno;
    bool started = clone(work, stack_top, flags, context, &running, thread_pointer(), &running) > 0;
    for (pid_t id; started && (id = __atomic_load_n(&running, __ATOMIC_ACQUIRE));)
        OS_CALL(SYS_futex, &running, FUTEX_WAIT, id, NULL);
    errno = saved;
    os_restore_signals(mask);
    return started;
}
