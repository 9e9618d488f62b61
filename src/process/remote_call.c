#include "process/remote_call.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os_call.h"
#include "process/process.h"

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
    FRAME_HAS_XSTATE_AND_SS = 7,
};

static long trace(int request, const struct remote_thread *thread, long address, const void *data)
{
    return syscall(SYS_ptrace, request, thread->id, address, data);
}

/* Returns the stop's status without its low byte, or 0 once the thread has ended. */
static int wait_for_stop(struct remote_thread *thread)
{
    siginfo_t event = {0};
    while (waitid(P_PID, thread->id, &event, WEXITED | WSTOPPED | WNOWAIT | __WALL) != 0)
        if (errno != EINTR)
            break;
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

/* With the failure that a stop causes turned into a restart. */
static struct user_regs_struct undisturbed(struct user_regs_struct registers)
{
    if ((long)registers.orig_rax >= 0 && registers.orig_rax != SYS_close &&
        (long)registers.rax == -EINTR)
        registers.rax = -RESTART_UNLESS_HANDLED;
    return registers;
}

/* For a way back to the program on which the kernel does not restart the call itself. */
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

struct error *remote_stop(struct remote_thread *thread)
{
    if (has_shadow_stack(thread->id))
        return error_new("the process has a shadow stack, which forbids the call");
    if (trace(PTRACE_SEIZE, thread, 0, (void *)PTRACE_O_TRACESYSGOOD) != 0)
        return error_new("ptrace is refused: %s", strerror(errno));
    trace(PTRACE_INTERRUPT, thread, 0, NULL);
    int stop = wait_for_stop(thread);
    if (!stop)
        return has_ended();
    struct iovec vectors = {thread->vectors, sizeof(thread->vectors) - sizeof(uint64_t)};
    bool is_known = trace(PTRACE_GETREGS, thread, 0, &thread->registers) == 0;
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

/* Writes the signal frame, and gives the stack pointer for the call. */
static struct error *write_frame(const struct remote_thread *thread, const struct remote_call *call,
                                 unsigned long long *sp)
{
    char area[REMOTE_VECTOR_BYTES];
    memcpy(area, thread->vectors, sizeof(area));
    size_t size = mark_vectors(area);
    uint64_t vectors = (call->stack_top - size) & -64UL;
    TRY(remote_write(thread->id, vectors, area, size));

    const struct user_regs_struct r = rewound(thread->registers, false);
    struct {
        uint64_t return_address;
        ucontext_t context;
    } frame = {
        call->signal_return,
        {.uc_flags = FRAME_HAS_XSTATE_AND_SS,
         .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE, /* Invalid, so the signal stack stays. */
         .uc_mcontext = {.gregs = {r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi,
                                   r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip, r.eflags,
                                   r.cs | r.ss << 48},
                         .fpregs = (fpregset_t)vectors}},
    };
    memcpy(&frame.context.uc_sigmask, &thread->mask, sizeof(thread->mask));
    *sp = ((vectors - sizeof(frame)) & -16UL) - sizeof(uint64_t);
    return remote_write(thread->id, *sp, &frame, sizeof(frame));
}

/* Returns whether the thread has come to the frame's rt_sigreturn. Otherwise it has faulted. */
static bool run_to_return(struct remote_thread *thread, uint64_t sp)
{
    for (int stop; trace(PTRACE_SYSCALL, thread, 0, NULL), (stop = wait_for_stop(thread));) {
        struct user_regs_struct now;
        if (stop == SYSCALL_STOP && trace(PTRACE_GETREGS, thread, 0, &now) == 0 &&
            now.orig_rax == SYS_rt_sigreturn && now.rsp == sp + sizeof(uint64_t))
            return true;
        if (stop == SIGSTOP)
            thread->signal = SIGSTOP;
        else if (stop != SYSCALL_STOP && !(stop >> 8))
            return false;
    }
    return false;
}

struct error *remote_call(struct remote_thread *thread, const struct remote_call *call)
{
    struct user_regs_struct entry = thread->registers;
    TRY(write_frame(thread, call, &entry.rsp));
    const uint64_t *words = call->arguments, blocked = thread->mask | OS_DEFERRABLE_SIGNALS;
    entry.rdi = words[0], entry.rsi = words[1], entry.rdx = words[2];
    entry.rcx = words[3], entry.r8 = words[4], entry.r9 = words[5];
    entry.rip = call->function;
    entry.rax = 0;
    entry.orig_rax = -1;
    entry.eflags &= ~DIRECTION_FLAG;
    /* At every step from here on, the thread is in a state that it can go on from. */
    set_registers(thread, entry);
    trace(PTRACE_SETSIGMASK, thread, sizeof(blocked), &blocked);
    bool has_returned = run_to_return(thread, entry.rsp);
    if (thread->has_ended)
        return has_ended();

    /* rt_sigreturn would forget the deadline of a sleep, so the tool does its work. */
    trace(PTRACE_SETREGSET, thread, NT_X86_XSTATE,
          &(struct iovec){thread->vectors, thread->vector_size});
    trace(PTRACE_SETSIGMASK, thread, sizeof(thread->mask), &thread->mask);
    set_registers(thread, rewound(thread->registers, true));
    /* Only from this kind of stop does a signal that has come meanwhile interrupt the call. */
    trace(PTRACE_INTERRUPT, thread, 0, NULL);
    trace(PTRACE_CONT, thread, 0, NULL);
    if (!wait_for_stop(thread))
        return has_ended();
    set_registers(thread, undisturbed(thread->registers));
    return has_returned ? NULL : error_new("the call faulted, and was undone");
}

void remote_resume(struct remote_thread *thread)
{
    if (thread->has_ended)
        return;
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
