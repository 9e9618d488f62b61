#include "process/remote_call.h"

#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os_call.h"
#include "process/process.h"
#include "util/intern.h"

static struct error *check_transfer(ssize_t length, size_t size)
{
    return length == (ssize_t)size ? NULL
                                   : error_new("cannot reach the process's memory: %s",
                                               strerror(length < 0 ? errno : EFAULT));
}

struct error *remote_read(pid_t id, uint64_t address, void *buffer, size_t size)
{
    struct iovec here = {buffer, size}, there = {(void *)address, size};
    return check_transfer(process_vm_readv(id, &here, 1, &there, 1, 0), size);
}

struct error *remote_write(pid_t id, uint64_t address, const void *buffer, size_t size)
{
    struct iovec here = {(void *)buffer, size}, there = {(void *)address, size};
    return check_transfer(process_vm_writev(id, &here, 1, &there, 1, 0), size);
}

#ifdef __x86_64__

#include <cpuid.h>

/* The kernel's results for a call that is to begin again. */
enum { RESTART = 512, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESTART_BLOCK = 516 };

enum {
    SYSCALL_LENGTH = 2,
    SYSCALL_STOP = SIGTRAP | 0x80,
    DIRECTION_FLAG = 0x400,
    GET_RSEQ_CONFIGURATION = 0x420f,
    XSAVE_SOFTWARE_BYTES = 464,
    XSAVE_HEADER = 512,
    XSAVE_SMALLEST = 576,
    XSAVE_LEAF = 0xd,
    CALL_BYTES = 3072, /* A frame, and a function that only makes a system call. */
    TICK_MICROSECONDS = 10000,
    MOVE_TO_EAX = 0xb8,
};

static long trace(int request, const struct remote_thread *thread, long address, const void *data)
{
    return syscall(SYS_ptrace, request, thread->id, address, data);
}

/* Returns the stop's status without its low byte, or 0 once the thread has ended. After the
 * deadline, unless that is 0, it brings a stop about. */
static int wait_for_stop(struct remote_thread *thread, uint64_t deadline)
{
    siginfo_t event = {0};
    while (waitid(P_PID, thread->id, &event, WEXITED | WSTOPPED | WNOWAIT | __WALL) != 0 &&
           errno == EINTR)
        if (deadline && process_now() > deadline)
            trace(PTRACE_INTERRUPT, thread, 0, NULL);
    thread->has_ended = event.si_code != CLD_TRAPPED && event.si_code != CLD_STOPPED;
    int status = 0;
    if (!thread->has_ended || !thread->is_own_child)
        waitpid(thread->id, &status, __WALL | WNOHANG);
    return thread->has_ended ? 0 : status >> 8;
}

static struct error *has_ended(void)
{
    return error_new("the process has ended");
}

/* Turns the EINTR that a stop causes into a restart of the system call. */
static struct user_regs_struct undisturbed(struct user_regs_struct registers)
{
    if ((long)registers.orig_rax >= 0 && registers.orig_rax != SYS_close &&
        (long)registers.rax == -EINTR)
        registers.rax = -RESTART_UNLESS_HANDLED;
    return registers;
}

/* Steps back to an interrupted system call, for returns on which the kernel will not restart it. */
static struct user_regs_struct rewound(struct user_regs_struct registers, bool keeps_deadline)
{
    registers = undisturbed(registers);
    long code = (long)registers.orig_rax < 0 ? 0 : -(long)registers.rax;
    if (code == RESTART_BLOCK || (code >= RESTART && code <= RESTART_UNLESS_HANDLED)) {
        registers.rax =
            code == RESTART_BLOCK && keeps_deadline ? SYS_restart_syscall : registers.orig_rax;
        registers.rip -= SYSCALL_LENGTH;
    }
    registers.orig_rax = -1;
    return registers;
}

/* A sleep that an earlier stop has interrupted goes on as restart_syscall, which fails after a
 * signal frame. Its own number shows in its arguments, or in the instruction before. */
static uint64_t call_to_repeat(const struct remote_thread *thread)
{
    const struct user_regs_struct *r = &thread->registers;
    struct __attribute__((packed)) {
        uint8_t opcode;
        uint32_t number;
    } load = {0};
    if (r->orig_rax != SYS_restart_syscall)
        return r->orig_rax;
    error_free(
        remote_read(thread->id, r->rip - SYSCALL_LENGTH - sizeof(load), &load, sizeof(load)));
    if (load.opcode == MOVE_TO_EAX && (load.number == SYS_nanosleep || load.number == SYS_poll ||
                                       load.number == SYS_clock_nanosleep))
        return load.number;
    uint32_t operation = r->rsi & ~FUTEX_CLOCK_REALTIME;
    return operation == FUTEX_WAIT_BITSET_PRIVATE || operation == FUTEX_WAIT_PRIVATE ? SYS_futex
                                                                                     : r->orig_rax;
}

static void set_registers(const struct remote_thread *thread, struct user_regs_struct registers)
{
    trace(PTRACE_SETREGS, thread, 0, &registers);
}

/* A restartable sequence must be aborted at a stop, which the kernel does only on the way back. */
static bool is_in_sequence(const struct remote_thread *thread)
{
    struct {
        uint64_t area;
        uint32_t unused[4];
    } configuration = {0};
    uint64_t sequence = 0;
    trace(GET_RSEQ_CONFIGURATION, thread, sizeof(configuration), &configuration);
    if (configuration.area && (long)thread->registers.orig_rax < 0)
        error_free(remote_read(thread->id, configuration.area + 8, &sequence, sizeof(sequence)));
    return sequence;
}

static bool has_shadow_stack(pid_t id)
{
    char *status = process_file(id, "status", NULL);
    bool has_one = status && strstr(status, "\nx86_Thread_features:\tshstk");
    free(status);
    return has_one;
}

/* A stop cuts a long read of zeros or random bytes short. No one misses the bytes that it got. */
static bool must_read_again(const struct remote_thread *thread)
{
    const struct user_regs_struct *r = &thread->registers;
    const uint64_t number = r->orig_rax;
    struct stat status;
    if ((long)r->rax <= 0)
        return false;
    if (number == SYS_getrandom)
        return r->rax < r->rsi;
    return (number == SYS_readv ||
            ((number == SYS_read || number == SYS_pread64) && r->rax < r->rdx)) &&
           stat(intern_format("/proc/%d/fd/%d", thread->id, (int)r->rdi), &status) == 0 &&
           os_is_endless_device(status);
}

struct error *remote_stop(struct remote_thread *thread)
{
    if (has_shadow_stack(thread->id))
        return error_new("the process has a shadow stack, which forbids the call");
    if (trace(PTRACE_SEIZE, thread, 0, (void *)PTRACE_O_TRACESYSGOOD) != 0)
        return error_new("ptrace is refused: %s", strerror(errno));
    trace(PTRACE_INTERRUPT, thread, 0, NULL);
    int stop = wait_for_stop(thread, 0);
    if (!stop)
        return has_ended();
    struct iovec vectors = {thread->vectors, sizeof(thread->vectors) - sizeof(uint64_t)};
    bool is_known = trace(PTRACE_GETREGS, thread, 0, &thread->registers) == 0;
    if (is_known && must_read_again(thread))
        thread->registers.rax = -RESTART_ALWAYS;
    if (is_known)
        set_registers(thread, undisturbed(thread->registers));
    is_known = is_known && trace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &vectors) == 0 &&
               trace(PTRACE_GETSIGMASK, thread, sizeof(thread->mask), &thread->mask) == 0;
    thread->vector_size = vectors.iov_len;
    thread->signal = stop >> 8 ? 0 : stop;
    if (is_known && stop == (PTRACE_EVENT_STOP << 8 | SIGTRAP) && !is_in_sequence(thread))
        return NULL;
    trace(PTRACE_DETACH, thread, 0, (void *)(long)thread->signal);
    return error_new("%s",
                     is_known ? "the thread is stopped or busy" : "cannot read its registers");
}

/* Marks a copy of the vector registers as the kernel marks those of a signal frame, and returns
 * its size. The frame may not be larger than the registers in use call for. */
static size_t mark_vectors(char *area)
{
    struct {
        uint32_t magic, extended_size;
        uint64_t features;
        uint32_t size;
    } mark = {.magic = FP_XSTATE_MAGIC1, .size = XSAVE_SMALLEST};
    memcpy(&mark.features, area + XSAVE_HEADER, sizeof(mark.features));
    for (unsigned feature = 2, size, offset, unused; feature < 63; feature++)
        if (mark.features >> feature & 1 &&
            __get_cpuid_count(XSAVE_LEAF, feature, &size, &offset, &unused, &unused) &&
            offset + size > mark.size && offset + size < REMOTE_VECTOR_BYTES)
            mark.size = offset + size;
    mark.features |= 3;
    mark.extended_size = mark.size + FP_XSTATE_MAGIC2_SIZE;
    memcpy(area + XSAVE_SOFTWARE_BYTES, &mark, sizeof(mark));
    memcpy(area + mark.size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return mark.extended_size;
}

struct signal_frame {
    uint64_t return_address;
    ucontext_t context;
};

/* Puts a frame below `*sp`, by which a function that returns there goes on with `r`. */
static struct error *push_frame(const struct remote_thread *thread, const struct remote_call *call,
                                struct user_regs_struct r, uint64_t mask, uint64_t vectors,
                                unsigned long long *sp)
{
    struct signal_frame frame = {
        call->signal_return,
        {.uc_flags = 0, /* The kernel needs none, and a function sees it as a seventh argument. */
         .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE, /* Invalid, so the signal stack stays. */
         .uc_mcontext = {.gregs = {r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi,
                                   r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip, r.eflags,
                                   r.cs | r.ss << 48},
                         .fpregs = (fpregset_t)vectors}},
    };
    memcpy(&frame.context.uc_sigmask, &mask, sizeof(mask));
    *sp = ((*sp - sizeof(frame)) & -16UL) - sizeof(uint64_t);
    return remote_write(thread->id, *sp, &frame, sizeof(frame));
}

static struct user_regs_struct entry_to(const struct remote_thread *thread, uint64_t function,
                                        const uint64_t words[REMOTE_MOST_ARGUMENTS], uint64_t sp)
{
    struct user_regs_struct entry = thread->registers;
    entry.rdi = words[0], entry.rsi = words[1], entry.rdx = words[2];
    entry.rcx = words[3], entry.r8 = words[4], entry.r9 = words[5];
    entry.rip = function;
    entry.rsp = sp;
    entry.rax = 0;
    entry.orig_rax = -1;
    entry.eflags &= ~DIRECTION_FLAG;
    return entry;
}

/* A frame whose return is one more call. */
static struct error *push_call(const struct remote_thread *thread, const struct remote_call *call,
                               uint64_t function, const uint64_t words[REMOTE_MOST_ARGUMENTS],
                               unsigned long long *sp)
{
    return push_frame(thread, call, entry_to(thread, function, words, *sp),
                      thread->mask | OS_DEFERRABLE_SIGNALS, 0, sp);
}

/* A guard page may lie in between. Only ptrace's own read makes the main stack grow. */
static struct error *check_room(const struct remote_thread *thread, uint64_t top, size_t size)
{
    char below[REMOTE_VECTOR_BYTES + CALL_BYTES];
    long word = 0;
    trace(PTRACE_PEEKDATA, thread, (long)(top - size), &word);
    return error_context(remote_read(thread->id, top - size, below, size), "the stack is full");
}

/* Writes the frames, and gives the stack pointer for the call. `saved` has the variables. */
static struct error *write_frames(const struct remote_thread *thread,
                                  const struct remote_call *call,
                                  const uint64_t saved[REMOTE_MOST_VARIABLES],
                                  unsigned long long *sp)
{
    char area[REMOTE_VECTOR_BYTES];
    memcpy(area, thread->vectors, sizeof(area));
    size_t size = mark_vectors(area);
    TRY(check_room(thread, call->stack_top, size + CALL_BYTES));
    const uint64_t values = call->stack_top - REMOTE_MOST_VARIABLES * sizeof(*saved),
                   vectors = *sp = (values - size) & -64UL;
    TRY(remote_write(thread->id, values, saved, REMOTE_MOST_VARIABLES * sizeof(*saved)));
    TRY(remote_write(thread->id, vectors, area, size));
    struct user_regs_struct back = thread->registers;
    back.orig_rax = call_to_repeat(thread);
    TRY(push_frame(thread, call, rewound(back, false), thread->mask, vectors, sp));
    for (size_t i = 0; i < REMOTE_MOST_VARIABLES; i++) {
        const struct remote_variable *variable = &thread->variables[i];
        const uint64_t words[REMOTE_MOST_ARGUMENTS] = {
            variable->address, values + i * sizeof(*saved), variable->size / sizeof(wchar_t)};
        if (variable->size)
            TRY(push_call(thread, call, thread->copy_function, words, sp));
    }
    const uint64_t words[REMOTE_MOST_ARGUMENTS] = {call->cleanup.arguments[0],
                                                   call->cleanup.arguments[1]};
    return call->cleanup.function ? push_call(thread, call, call->cleanup.function, words, sp)
                                  : NULL;
}

/* Reads the variables into `old`, or writes them from `new`, or both. */
static void exchange_variables(const struct remote_thread *thread, uint64_t *old,
                               const uint64_t *new)
{
    for (size_t i = 0; i < REMOTE_MOST_VARIABLES; i++) {
        const struct remote_variable *variable = &thread->variables[i];
        if (variable->size && old)
            error_free(remote_read(thread->id, variable->address, &old[i], variable->size));
        if (variable->size && new)
            error_free(remote_write(thread->id, variable->address, &new[i], variable->size));
    }
}

static uint64_t bit_of(int signal)
{
    return signal ? os_signal_bit(signal) : 0;
}

static void on_tick(int number)
{
    (void)number;
}

/* While it ticks, waitid fails now and then, so that a deadline can be kept. */
static void set_ticking(bool is_on)
{
    const struct timeval period = {0, is_on ? TICK_MICROSECONDS : 0};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

enum outcome { RETURNED, FAULTED, ABANDONED, OVERDUE };

static enum outcome run_to_return(struct remote_thread *thread, const struct remote_call *call,
                                  uint64_t sp)
{
    const uint64_t deadline = call->patience ? process_now() + call->patience : 0;
    const int request = call->done.signal ? PTRACE_CONT : PTRACE_SYSCALL;
    for (int stop; trace(request, thread, 0, NULL), (stop = wait_for_stop(thread, deadline));) {
        struct user_regs_struct now = {0};
        trace(PTRACE_GETREGS, thread, 0, &now);
        thread->is_in_syscall_stop = stop == SYSCALL_STOP;
        if (stop == call->done.signal && now.orig_rax == SYS_tgkill && (int)now.rdx == stop)
            return RETURNED;
        if (stop == SYSCALL_STOP && now.orig_rax == SYS_rt_sigreturn &&
            now.rsp == sp + sizeof(uint64_t))
            return RETURNED;
        if (stop == SYSCALL_STOP)
            thread->result = now.rax;
        if (stop == SIGSTOP)
            thread->signal = SIGSTOP;
        else if (stop != SYSCALL_STOP && stop != call->done.signal && !(stop >> 8))
            return FAULTED;
        bool is_waiting = now.orig_rax == SYS_futex && (long)now.rax == -RESTART;
        if (is_waiting && deadline && process_now() > deadline)
            return call->may_abandon ? ABANDONED : OVERDUE;
    }
    return FAULTED;
}

struct error *remote_call(struct remote_thread *thread, const struct remote_call *call)
{
    uint64_t saved[REMOTE_MOST_VARIABLES] = {0}, values[REMOTE_MOST_VARIABLES];
    const uint64_t blocked = (thread->mask | OS_DEFERRABLE_SIGNALS) & ~bit_of(call->done.signal);
    unsigned long long sp;
    if (thread->has_ended || thread->is_released)
        return has_ended();
    for (size_t i = 0; i < REMOTE_MOST_VARIABLES; i++)
        values[i] = thread->variables[i].value;
    exchange_variables(thread, saved, NULL);
    TRY(write_frames(thread, call, saved, &sp));
    const struct user_regs_struct way_back =
        entry_to(thread, call->signal_return, call->arguments, sp + sizeof(uint64_t));
    if (call->done.signal) {
        /* The bare return in between keeps the stack aligned. */
        const uint64_t returns[] = {call->done.pop_rdi, call->done.signal, call->done.pop_rdi + 1,
                                    call->done.raise};
        TRY(remote_write(thread->id, sp -= sizeof(returns), returns, sizeof(returns)));
    }
    /* At every step from here on, the thread is in a state that it can go on from. */
    set_registers(thread, way_back);
    trace(PTRACE_SETSIGMASK, thread, sizeof(blocked), &blocked);
    exchange_variables(thread, NULL, values);
    set_registers(thread, entry_to(thread, call->function, call->arguments, sp));
    if (call->patience)
        set_ticking(true);
    enum outcome outcome = run_to_return(thread, call, sp);
    if (call->patience)
        set_ticking(false);
    if (thread->has_ended)
        return has_ended();
    if (outcome == OVERDUE) {
        thread->is_released = true;
        return error_new("thread %d waits for a lock, and will finish the call by itself",
                         thread->id);
    }

    /* rt_sigreturn would forget the deadline of a sleep, so the tool does its work. */
    exchange_variables(thread, values, saved);
    for (size_t i = 0; i < REMOTE_MOST_VARIABLES; i++)
        thread->variables[i].value = values[i];
    trace(PTRACE_SETREGSET, thread, NT_X86_XSTATE,
          &(struct iovec){thread->vectors, thread->vector_size});
    trace(PTRACE_SETSIGMASK, thread, sizeof(thread->mask), &thread->mask);
    set_registers(thread, rewound(thread->registers, true));
    return outcome == RETURNED ? NULL
                               : error_new("the call %s, and was undone",
                                           outcome == FAULTED ? "faulted" : "waited for a lock");
}

int remote_spare_signal(const struct remote_thread *thread)
{
    const uint64_t used = thread->mask | process_status_number(thread->id, "SigCgt", 16);
    return !(used & bit_of(SIGURG)) ? SIGURG : !(used & bit_of(SIGWINCH)) ? SIGWINCH : 0;
}

bool remote_was_waiting(const struct remote_thread *thread)
{
    return rewound(thread->registers, true).rip != thread->registers.rip;
}

void remote_forget_deadline(struct remote_thread *thread)
{
    if ((long)thread->registers.orig_rax >= 0 && (long)thread->registers.rax == -RESTART_BLOCK)
        thread->registers.rax = -RESTART_UNLESS_HANDLED;
}

void remote_resume(struct remote_thread *thread)
{
    if (thread->is_in_syscall_stop && !thread->has_ended && !thread->is_released) {
        /* Only from this kind of stop does a signal that has come meanwhile interrupt the call. */
        set_registers(thread, rewound(thread->registers, true));
        trace(PTRACE_INTERRUPT, thread, 0, NULL);
        trace(PTRACE_CONT, thread, 0, NULL);
        wait_for_stop(thread, 0);
    }
    if (thread->has_ended)
        return;
    if (!thread->is_released)
        set_registers(thread, undisturbed(thread->registers));
    trace(PTRACE_DETACH, thread, 0, NULL);
    if (thread->signal)
        kill(thread->id, thread->signal);
}

#else

struct error *remote_stop(struct remote_thread *thread)
{
    (void)thread;
    return error_new("heapsamp can make another process run code only on x86-64");
}

struct error *remote_call(struct remote_thread *thread, const struct remote_call *call)
{
    (void)call;
    return remote_stop(thread);
}

void remote_resume(struct remote_thread *thread)
{
    (void)thread;
}

#endif
