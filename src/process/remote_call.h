/* Has one thread of another process call a function, through ptrace. The call runs over a signal
 * frame, so if the tool dies meanwhile, the thread finishes it and goes on where it was.
 * Only x86-64 is supported; elsewhere remote_stop says so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "util/error.h"

enum { REMOTE_MOST_ARGUMENTS = 6, REMOTE_VECTOR_BYTES = 12 << 10 };

struct remote_thread {
    pid_t id;
    bool is_own_child; /* Its exit status is then left for the caller. */
    bool has_ended;
    /* As they were at the stop. The thread resumes with them, so a caller may change them. */
    struct user_regs_struct registers;

    /* Private. */
    int signal;
    uint64_t mask;
    size_t vector_size;
    _Alignas(64) char vectors[REMOTE_VECTOR_BYTES];
};

struct remote_call {
    uint64_t function, arguments[REMOTE_MOST_ARGUMENTS];
    uint64_t stack_top;     /* The frame and the call use the memory below it. */
    uint64_t signal_return; /* Code that makes the rt_sigreturn system call. */
};

/* Set `id` and `is_own_child`, and zero the rest. Without an error, call remote_resume. */
struct error *remote_stop(struct remote_thread *thread);

struct error *remote_call(struct remote_thread *thread, const struct remote_call *call);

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
