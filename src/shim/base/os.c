#include "shim/base/os.h"

#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

enum { MOST_OWN_MAPPINGS = 1 << 16 };

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

static int (*fast_clock)(clockid_t, struct timespec *);
static uint64_t mapped_bytes;

void os_use_fast_clock(void *clock_gettime)
{
    fast_clock = (int (*)(clockid_t, struct timespec *))clock_gettime;
}

uint64_t os_read_clock(clockid_t clock)
{
    struct timespec time = {0, 0};
    OS_CALL(SYS_clock_gettime, clock, &time);
    return os_nanoseconds(time);
}

uint64_t os_tick_length(void)
{
    struct timespec resolution = {0, 0};
    OS_CALL(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &resolution);
    return os_nanoseconds(resolution);
}

static uint64_t read_fast_clock(clockid_t clock)
{
    if (!fast_clock)
        return os_read_clock(clock);
    struct timespec time = {0, 0};
    fast_clock(clock, &time);
    return os_nanoseconds(time);
}

uint64_t os_now(void)
{
    return read_fast_clock(CLOCK_MONOTONIC);
}

uint64_t os_now_coarse(void)
{
    return read_fast_clock(CLOCK_MONOTONIC_COARSE);
}

uint64_t os_unix_time(void)
{
    return read_fast_clock(CLOCK_REALTIME);
}

int os_pid(void)
{
    return (int)OS_CALL(SYS_getpid);
}

size_t os_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

/* The shim's own mappings, which a scan for lost blocks must pass over. The kernel joins them to
 * their neighbours, so only a list can tell them apart. A free place has start 0. */
static struct own_mapping {
    uintptr_t start, end;
} own_mappings[MOST_OWN_MAPPINGS];
static uint32_t own_count, first_free;

static void list_own(uintptr_t start, size_t size)
{
    uint32_t place = __atomic_load_n(&first_free, __ATOMIC_RELAXED);
    for (uintptr_t none = 0; place < MOST_OWN_MAPPINGS; place++, none = 0)
        if (__atomic_compare_exchange_n(&own_mappings[place].start, &none, start, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            break;
    if (place == MOST_OWN_MAPPINGS)
        return;
    own_mappings[place].end = start + size + (-size & (os_page_size() - 1));
    __atomic_store_n(&first_free, place + 1, __ATOMIC_RELAXED);
    for (uint32_t count = 0;
         count <= place && !__atomic_compare_exchange_n(&own_count, &count, place + 1, false,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED);)
        continue;
}

static void unlist_own(uintptr_t start)
{
    for (uint32_t place = __atomic_load_n(&own_count, __ATOMIC_RELAXED); place-- > 0;) {
        if (__atomic_load_n(&own_mappings[place].start, __ATOMIC_RELAXED) != start)
            continue;
        own_mappings[place].end = 0;
        __atomic_store_n(&own_mappings[place].start, 0, __ATOMIC_RELEASE);
        if (place < __atomic_load_n(&first_free, __ATOMIC_RELAXED))
            __atomic_store_n(&first_free, place, __ATOMIC_RELAXED);
        return;
    }
}

void os_locate_own_mappings(uintptr_t *list, uintptr_t *count)
{
    *list = (uintptr_t)own_mappings;
    *count = (uintptr_t)&own_count;
}

static void *map(size_t size, int flags)
{
    long address = OS_CALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1);
    if (address < 0)
        return NULL;
    __atomic_fetch_add(&mapped_bytes, size, __ATOMIC_ACQUIRE);
    list_own((uintptr_t)address, size);
    return (void *)address;
}

void *os_map(size_t size)
{
    return map(size, MAP_PRIVATE);
}

void *os_map_resident(size_t size)
{
    return map(size, MAP_PRIVATE | MAP_POPULATE);
}

void *os_map_shared(size_t size)
{
    return map(size, MAP_SHARED);
}

void os_before_unmapping(void)
{
    __atomic_fetch_add(&mapped_bytes, 0, __ATOMIC_RELEASE);
}

void os_unmap(void *address, size_t size)
{
    if (!address)
        return;
    unlist_own((uintptr_t)address);
    __atomic_fetch_sub(&mapped_bytes, size, __ATOMIC_RELAXED);
    os_before_unmapping();
    if (OS_CALL(SYS_munmap, address, size) != 0)
        __atomic_fetch_add(&mapped_bytes, size, __ATOMIC_RELAXED);
}

void *os_reserve(size_t size, int file)
{
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long address = OS_CALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, flags, file);
    if (address < 0)
        return NULL;
    OS_CALL(SYS_madvise, address, size, MADV_NOHUGEPAGE);
    list_own((uintptr_t)address, size);
    return (void *)address;
}

void os_release(void *address, size_t size)
{
    unlist_own((uintptr_t)address);
    OS_CALL(SYS_munmap, address, size);
}

/* The second call is for a seccomp filter that refuses the first. */
bool os_try_writing(void *place)
{
    long result = OS_CALL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, place, OS_SIGNAL_SET_SIZE);
    return (result == -EPERM ? OS_CALL(SYS_clock_gettime, CLOCK_MONOTONIC, place) : result) == 0;
}

uint64_t os_memory_limit(void)
{
    struct rlimit space = {RLIM_INFINITY, 0}, data = space;
    OS_CALL(SYS_prlimit64, 0, RLIMIT_AS, NULL, &space);
    OS_CALL(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &data);
    return space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur;
}

uint64_t os_mapped_bytes(void)
{
    return __atomic_load_n(&mapped_bytes, __ATOMIC_RELAXED);
}

/* Each of these calls reads the word before it fails for another reason. The later ones are for a
 * seccomp filter that refuses the earlier. */
enum os_readability os_probe(uintptr_t address)
{
    const struct timespec no_wait = {0, 0};
    long result = OS_CALL(SYS_futex, address, FUTEX_WAIT_PRIVATE, 0x5eed1e55, &no_wait);
    if (result == -EAGAIN || result == -ETIMEDOUT)
        return OS_READABLE;
    if (result == -EFAULT || result == -EINVAL || !address)
        return OS_UNREADABLE;
    result = OS_CALL(SYS_rt_sigprocmask, -1, address & -OS_SIGNAL_SET_SIZE, 0, OS_SIGNAL_SET_SIZE);
    if (result == -EINVAL || result == -EFAULT)
        return result == -EINVAL ? OS_READABLE : OS_UNREADABLE;
    result = OS_CALL(SYS_openat, -1, address, O_RDONLY | O_PATH | O_CLOEXEC);
    if (result >= 0)
        os_close((int)result);
    if (result >= 0 || result == -EBADF || result == -ENOENT || result == -ENAMETOOLONG)
        return OS_READABLE;
    return result == -EFAULT ? OS_UNREADABLE : OS_CANNOT_TELL;
}

static bool wait_on(uint32_t *word, int operation, uint32_t expected, uint64_t timeout)
{
    const struct timespec limit = os_timespec(timeout);
    long result = OS_CALL(SYS_futex, word, operation, expected, timeout ? &limit : NULL);
    return result == 0 || result == -EAGAIN || result == -EINTR;
}

bool os_wait(uint32_t *word, uint32_t expected, uint64_t timeout)
{
    return wait_on(word, FUTEX_WAIT_PRIVATE, expected, timeout);
}

void os_wake(uint32_t *word)
{
    OS_CALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

void os_wait_for_thread(uint32_t *running, uint32_t id, uint64_t timeout)
{
    wait_on(running, FUTEX_WAIT, id, timeout);
}

static int clone_with(long flags, void (*work)(void *), void *context, char *stack_top,
                      void *thread_pointer, uint32_t *running)
{
    if (!OS_MAY_CALL(SYS_clone, flags, (long)stack_top, (long)running))
        return -EPERM;
    /* The new thread pops these two, calls the one with the other, and exits. */
    uintptr_t *stack = (uintptr_t *)stack_top - 2;
    stack[0] = (uintptr_t)work;
    stack[1] = (uintptr_t)context;
#ifdef __x86_64__
    long result = SYS_clone;
    register void *to_clear __asm__("r10") = running, *tls __asm__("r8") = thread_pointer;
    __asm__ volatile("syscall\n\ttestl %%eax, %%eax\n\tjnz 1f\n\t"
                     "xorl %%ebp, %%ebp\n\tpopq %%rax\n\tpopq %%rdi\n\tcall *%%rax\n\t"
                     "movl %[exit], %%eax\n\txorl %%edi, %%edi\n\tsyscall\n1:"
                     : "+a"(result)
                     : "D"(flags), "S"(stack), "d"(running), "r"(to_clear),
                       "r"(tls), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = flags, call __asm__("x8") = SYS_clone;
    register void *top __asm__("x1") = stack, *to_set __asm__("x2") = running,
                       *tls __asm__("x3") = thread_pointer, *to_clear __asm__("x4") = running;
    __asm__ volatile("svc 0\n\tcbnz x0, 1f\n\t"
                     "mov x29, 0\n\tldp x1, x0, [sp], 16\n\tblr x1\n\t"
                     "mov x8, %[exit]\n\tmov x0, 0\n\tsvc 0\n1:"
                     : "+r"(result)
                     : "r"(call), "r"(top), "r"(to_set), "r"(tls),
                       "r"(to_clear), [exit] "i"(SYS_exit)
                     : "memory");
#endif
    return (int)result;
}

int os_clone_thread(void (*work)(void *), void *context, char *stack_top, void *thread_pointer,
                    uint32_t *running)
{
    /* A pthread's flags, which emulators and sandboxes know. */
    const long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                       CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    return clone_with(flags, work, context, stack_top, thread_pointer, running);
}

int os_clone_process(void (*work)(void *), void *context, char *stack_top, int flags)
{
    return clone_with(CLONE_VFORK | flags, work, context, stack_top, NULL, NULL);
}

bool os_leave_descriptors(void)
{
    enum { CLOSE_IN_NEW_TABLE = 2 };
    return OS_CALL(SYS_close_range, 0, ~0U, CLOSE_IN_NEW_TABLE) == 0;
}

/* The kernel's struct sigaction. */
struct signal_action {
    void *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

void *os_signal_handler(int number)
{
    struct signal_action action = {.handler = SIG_ERR};
    OS_CALL(SYS_rt_sigaction, number, NULL, &action, OS_SIGNAL_SET_SIZE);
    return action.handler;
}

#ifdef __x86_64__
void os_return_from_signal(void) __attribute__((visibility("hidden")));
/* The very bytes by which unwinders know a signal frame. They look at the one before, too. */
__asm__(".pushsection .text\n\tnop\n.globl os_return_from_signal\n.hidden os_return_from_signal\n"
        "os_return_from_signal:\n\tmovq $15, %rax\n\tsyscall\n.popsection");
#endif

bool os_handle_signal(int number, void *handler, uint64_t mask)
{
    struct signal_action action = {
        .handler = handler, .flags = SA_RESTART | SA_SIGINFO | SA_ONSTACK, .mask = mask};
#ifdef __x86_64__
    enum { HAS_RESTORER = 0x04000000 };
    action.flags |= HAS_RESTORER;
    action.restorer = os_return_from_signal;
#endif
    return OS_CALL(SYS_rt_sigaction, number, &action, NULL, OS_SIGNAL_SET_SIZE) == 0;
}

uint64_t os_time_used(const struct rusage *usage)
{
    return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NANOSECONDS_PER_SECOND +
           (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}
