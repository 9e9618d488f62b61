/* Has one thread of another process call a function, through ptrace. The call runs over a signal
 * frame, so if the tool dies meanwhile, the thread finishes it and goes on where it was.
 * Only x86-64 is supported; elsewhere remote_stop says so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "util/error.h"

enum { REMOTE_MOST_ARGUMENTS = 6, REMOTE_MOST_VARIABLES = 2, REMOTE_VECTOR_BYTES = 12 << 10 };

/* A thread-local variable, such as errno, that is restored after each call. During calls it holds
 * `value`, which keeps what they write. */
struct remote_variable {
    uint64_t address, size; /* 4 or 8 bytes; 0 if the entry is unused. */
    uint64_t value;
};

struct remote_thread {
    pid_t id;
    bool is_own_child; /* Its exit status is then left for the caller. */
    bool has_ended;
    bool is_released; /* A call took too long, and the thread has been left to finish it. */
    uint64_t result;  /* Of the last system call in a call without a `done` signal. */
    struct remote_variable variables[REMOTE_MOST_VARIABLES];
    uint64_t copy_function; /* wmemcpy, by which the thread restores them if the tool dies. */
    /* As they were at the stop. The thread resumes with them, so a caller may change them. */
    struct user_regs_struct registers;

    /* Private. */
    int signal;
    bool is_in_syscall_stop;
    uint64_t mask;
    size_t vector_size;
    _Alignas(64) char vectors[REMOTE_VECTOR_BYTES];
};

struct remote_call {
    uint64_t function, arguments[REMOTE_MOST_ARGUMENTS];
    uint64_t stack_top;     /* The frame and the call use the memory below it. */
    uint64_t signal_return; /* Code that makes the rt_sigreturn system call. */

    /* The rest may be 0. */
    struct {
        uint64_t function, arguments[2];
    } cleanup; /* What the thread calls afterwards, only if the tool has died. */
    /* With these, the function returns into a call of raise, so that the thread need not stop at
     * each system call. The signal must be one that does nothing, as from remote_spare_signal. */
    struct {
        int signal;
        uint64_t raise, pop_rdi; /* The second is code that pops the register and returns. */
    } done;
    uint64_t patience; /* Nanoseconds, after which the call is an error. */
    bool may_abandon;  /* It holds nothing while it waits for a lock, so it can be undone then. */
};

/* Set `id` and `is_own_child`, and zero the rest. Without an error, call remote_resume. */
struct error *remote_stop(struct remote_thread *thread);

struct error *remote_call(struct remote_thread *thread, const struct remote_call *call);

/* A signal that has no effect on the stopped thread's process, or 0. */
int remote_spare_signal(const struct remote_thread *thread);

/* Whether the stop has interrupted a system call that was waiting. */
bool remote_was_waiting(const struct remote_thread *thread);

/* Has an interrupted sleep begin again, and not go on through restart_syscall. */
void remote_forget_deadline(struct remote_thread *thread);

/* A wait that the stop has made fail begins again. */
void remote_resume(struct remote_thread *thread);

static inline uint64_t remote_stack_pointer(const struct remote_thread *thread)
{
#ifdef __x86_64__
    return thread->registers.rsp;
#else
    return thread->registers.sp;
#endif
}

struct error *remote_read(pid_t id, uint64_t address, void *buffer, size_t size);
struct error *remote_write(pid_t id, uint64_t address, const void *buffer, size_t size);
