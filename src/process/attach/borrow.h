/* Borrows one thread of another process through ptrace, at whatever instruction it is, and has it
 * make system calls or call a function that never waits. Signals that come meanwhile are delivered
 * as the thread goes back, just as if it had not been given a processor.
 *
 * Every call runs from a few instructions that are written into unused room behind libc's code. If
 * the caller dies, they take the thread back to where it was. The caller must block SIGCHLD. */
#pragma once

#include <sys/user.h>

#include "process/attach/image.h"

enum { BORROW_VECTOR_BYTES = 12 << 10 };

struct borrowed_thread {
    /* Set these, and zero the rest. */
    pid_t id;
    const struct image *image;

    /* As they were at the stop. The thread goes back with them, so a caller may change them. */
    struct user_regs_struct registers;
    uint64_t wait_began; /* When the call that the stop has interrupted began to wait, or 0. */
    bool is_lost;        /* It has ended, or does not answer. */

    /* Private. */
    int memory;
    bool has_run, is_in_syscall_stop;
    uint64_t mask, frame, deadline;
};

/* Without an error, call borrow_end. */
struct error *borrow_begin(struct borrowed_thread *thread);

/* A wait that the stop has interrupted goes on, up to its old deadline. */
void borrow_end(struct borrowed_thread *thread);

/* Call it before the two below. False if this thread cannot run them now. */
bool borrow_prepare(struct borrowed_thread *thread);

/* `words` are the number and six arguments. The error is the call's, or says that it did not run.
 */
struct error *borrow_system_call(struct borrowed_thread *thread, const uint64_t words[7],
                                 uint64_t *result);

/* The function must keep the vector registers, and bring its own stack. With `may_signal` the
 * thread may call tgkill to say that it is done, and need not stop at every system call. */
struct error *borrow_call(struct borrowed_thread *thread, uint64_t function, uint64_t argument,
                          bool may_signal);

/* Also into read-only memory. */
struct error *borrow_write(const struct borrowed_thread *thread, uint64_t address,
                           const void *bytes, size_t size);

/* Has an interrupted sleep begin again, and not go on through restart_syscall. */
void borrow_forget_deadline(struct borrowed_thread *thread);
