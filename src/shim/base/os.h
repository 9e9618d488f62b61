/* The kernel's clocks, memory, futexes, threads and signals, on the terms of common/os_call.h. */
#pragma once

#include "common/os_call.h"
#include "common/units.h"

#include <time.h>

/* Lets the clocks skip the kernel. `clock_gettime` is the vDSO's, or NULL. */
void os_use_fast_clock(void *clock_gettime);
uint64_t os_now(void);        /* monotonic nanoseconds */
uint64_t os_now_coarse(void); /* the same clock, cheaper and up to a tick behind */
uint64_t os_unix_time(void);

/* Asks the kernel for any other clock, such as a CPU clock. Returns 0 if it cannot be read. */
uint64_t os_read_clock(clockid_t clock);

/* The length of the kernel's tick, or 0 if unknown. */
uint64_t os_tick_length(void);

static inline uint64_t os_nanoseconds(struct timespec time)
{
    return (uint64_t)(time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec);
}

static inline struct timespec os_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / NANOSECONDS_PER_SECOND),
                             (long)(nanoseconds % NANOSECONDS_PER_SECOND)};
}

int os_pid(void);
size_t os_page_size(void);
enum { OS_SMALLEST_PAGE = 4096 };

/* Zeroed private memory, or NULL. */
void *os_map(size_t size);
/* The same for memory that will all be used, which is cheaper to fault in at once. */
void *os_map_resident(size_t size);
/* The same for memory that forked children share. */
void *os_map_shared(size_t size);
void os_unmap(void *address, size_t size);
uint64_t os_mapped_bytes(void);

/* The lower of `ulimit -v` and `ulimit -d`, or UINT64_MAX. */
uint64_t os_memory_limit(void);

/* Address space of which little will be used, so os_mapped_bytes leaves it out. It is private, or
 * shared with `file` unless that is -1. */
void *os_reserve(size_t size, int file);
void os_release(void *address, size_t size);

/* Has the kernel write up to 16 bytes. On a full disk that fails, where a store raises SIGBUS. */
bool os_try_writing(void *place);

/* The addresses of the list of what the functions above have mapped, and of its length. */
void os_locate_own_mappings(uintptr_t *list, uintptr_t *count);

/* Whether the aligned word at `address` can be read. */
enum os_readability { OS_READABLE, OS_UNREADABLE, OS_CANNOT_TELL };
enum os_readability os_probe(uintptr_t address);

static inline bool os_is_readable(uintptr_t address)
{
    return os_probe(address) == OS_READABLE;
}

/* Sleeps while `*word` is `expected`, at most `timeout` nanoseconds unless that is 0.
 * Returns false if the time ran out, or if it may not sleep. */
bool os_wait(uint32_t *word, uint32_t expected, uint64_t timeout);
void os_wake(uint32_t *word);

/* Starts a thread, and returns its id or minus an errno value. `*running` holds the id until the
 * thread ends, which the next function waits for as os_wait would. */
int os_clone_thread(void (*work)(void *), void *context, char *stack_top, void *thread_pointer,
                    uint32_t *running);
void os_wait_for_thread(uint32_t *running, uint32_t id, uint64_t timeout);

/* Like vfork, on a stack of the child's own. `flags` may have CLONE_VM, and a signal for its end.
 */
int os_clone_process(void (*work)(void *), void *context, char *stack_top, int flags);

/* Gives the calling task an empty descriptor table of its own. It fails before Linux 5.9. */
bool os_leave_descriptors(void);

/* Orders this use of some addresses before os_map's next. The kernel does so anyway, but
 * ThreadSanitizer does not see our system calls. */
void os_before_unmapping(void);

/* Processor time, in nanoseconds. */
struct rusage;
uint64_t os_time_used(const struct rusage *usage);

/* gcc has the builtin for x86-64 only from version 11. */
static inline char *os_thread_pointer(void)
{
#ifdef __x86_64__
    char *pointer;
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

/* A signal's handler, SIG_DFL or SIG_IGN; or SIG_ERR. */
void *os_signal_handler(int number);
/* `handler` is SIG_DFL, or a function that may take the arguments of SA_SIGINFO. It runs on the
 * thread's signal stack, if there is one, with the signals in `mask` blocked. */
bool os_handle_signal(int number, void *handler, uint64_t mask);
