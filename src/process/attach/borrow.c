#include "process/attach/borrow.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/attach_request.h"
#include "common/os_call.h"
#include "process/attach/timeout.h"
#include "util/intern.h"

#define STOP_PATIENCE (1000 * MILLISECOND)
#define CALL_PATIENCE (10000 * MILLISECOND)

/* The kernel's results for a call that is to begin again. */
enum { RESTART = 512, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESTART_BLOCK = 516 };

enum {
    SYSCALL_LENGTH = 2,
    SYSCALL_STOP = SIGTRAP | 0x80,
    INTERRUPT_STOP = PTRACE_EVENT_STOP << 8 | SIGTRAP,
    DIRECTION_FLAG = 0x400,
    GET_RSEQ_CONFIGURATION = 0x420f,
    RED_ZONE = 128,
    LARGEST_ERRNO = 4095,
};

/* It lies below the thread's red zone, and stub_return pops it. */
struct frame {
    uint64_t mask, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, flags, rip;
};

/* The way back makes no rt_sigreturn, at which the kernel would forget a sleep's deadline. */
extern const char stub[], stub_system_call[], stub_return[];
__asm__(".pushsection .rodata\n"
        "stub: call *%rax; mov %r12, %rax; mov %r13, %rdi; mov %r14, %rsi; mov %r15, %rdx\n"
        "stub_system_call: syscall\n"
        /* rt_sigprocmask(SIG_SETMASK, &frame.mask, NULL, 8) */
        "stub_return: mov $14, %eax; mov $2, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d\n"
        "syscall; pop %rax; pop %r15; pop %r14; pop %r13; pop %r12; pop %r11; pop %r10; pop %r9\n"
        "pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax; popfq; ret $128\n"
        ".org stub + 96\n.popsection");
_Static_assert(IMAGE_SPARE_CODE == 96, "as in the line above");

static long trace(int request, const struct borrowed_thread *thread, long address, const void *data)
{
    return syscall(SYS_ptrace, request, thread->id, address, data);
}

static void set_registers(const struct borrowed_thread *thread, struct user_regs_struct registers)
{
    trace(PTRACE_SETREGS, thread, 0, &registers);
}

static void set_mask(const struct borrowed_thread *thread, uint64_t mask)
{
    trace(PTRACE_SETSIGMASK, thread, sizeof(mask), &mask);
}

static uint64_t place_of(const struct borrowed_thread *thread, const char *label)
{
    return thread->image->spare_code + (label - stub);
}

/* Returns the stop's status without its low byte, or 0 if the thread is lost. */
static int wait_for_stop(struct borrowed_thread *thread, uint64_t deadline)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int status = 0;
    while (waitpid(thread->id, &status, __WALL | WNOHANG) == 0 && process_now() < deadline)
        sigtimedwait(&child, NULL, &(struct timespec){0, 10 * MILLISECOND});
    thread->is_lost = !WIFSTOPPED(status);
    return thread->is_lost ? 0 : status >> 8;
}

static struct error *is_lost(void)
{
    return error_new("its thread has ended, or is frozen or stuck in the kernel");
}

/* A stop cuts a long read of zeros or random bytes short. No one misses the bytes that it got. */
static bool must_read_again(const struct borrowed_thread *thread)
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

/* Has the kernel begin again a call that the stop has made fail. Returns whether it was one that
 * failed with EINTR. A close that fails has closed the descriptor all the same. */
static bool undo_interruption(struct borrowed_thread *thread)
{
    struct user_regs_struct *r = &thread->registers;
    const bool has_failed =
        (long)r->orig_rax >= 0 && r->orig_rax != SYS_close && (long)r->rax == -EINTR;
    if (has_failed || must_read_again(thread)) {
        r->rax = has_failed ? -RESTART_UNLESS_HANDLED : -RESTART_ALWAYS;
        set_registers(thread, *r);
    }
    return has_failed;
}

struct error *borrow_begin(struct borrowed_thread *thread)
{
    const struct timeout_sleep sleep = timeout_observe(thread->id);
    if (trace(PTRACE_SEIZE, thread, 0, (void *)PTRACE_O_TRACESYSGOOD) != 0)
        return error_new("ptrace is refused: %s", strerror(errno));
    trace(PTRACE_INTERRUPT, thread, 0, NULL);
    const int stop = wait_for_stop(thread, process_now() + STOP_PATIENCE);
    if (!stop)
        return is_lost();
    const bool is_known = trace(PTRACE_GETREGS, thread, 0, &thread->registers) == 0;
    if (is_known && undo_interruption(thread)) {
        thread->wait_began = timeout_began(thread->id, sleep);
        thread->deadline = timeout_deadline(thread->image, &thread->registers, thread->wait_began);
    }
    if (is_known && stop == INTERRUPT_STOP &&
        trace(PTRACE_GETSIGMASK, thread, sizeof(thread->mask), &thread->mask) == 0 &&
        (thread->memory = open(intern_format("/proc/%d/mem", thread->id), O_RDWR | O_CLOEXEC)) >= 0)
        return NULL;
    /* The stop may be that of a signal, which the thread must still get. */
    trace(PTRACE_DETACH, thread, 0, (void *)(long)(stop >> 8 ? 0 : stop));
    return error_new("%s", stop != INTERRUPT_STOP ? "its thread is stopped or busy"
                                                  : "cannot reach its registers or memory");
}

struct error *borrow_write(const struct borrowed_thread *thread, uint64_t address,
                           const void *bytes, size_t size)
{
    const ssize_t length = pwrite(thread->memory, bytes, size, (off_t)address);
    return length == (ssize_t)size
               ? NULL
               : error_new("cannot write to its memory: %s", strerror(length < 0 ? errno : EFAULT));
}

/* The registers to go back with, as of now. */
static struct user_regs_struct due_registers(const struct borrowed_thread *thread)
{
    struct user_regs_struct r = thread->registers;
    if (thread->deadline)
        timeout_shorten(thread->id, &r, thread->deadline);
    return r;
}

/* The stub steps back to an interrupted system call, as the kernel would. */
static bool write_frame(const struct borrowed_thread *thread)
{
    struct user_regs_struct r = due_registers(thread);
    const long code = (long)r.orig_rax < 0 ? 0 : -(long)r.rax;
    if (code == RESTART_BLOCK || (code >= RESTART && code <= RESTART_UNLESS_HANDLED)) {
        r.rax = code == RESTART_BLOCK ? SYS_restart_syscall : r.orig_rax;
        r.rip -= SYSCALL_LENGTH;
    }
    struct frame frame = {thread->mask, r.r15, r.r14, r.r13, r.r12, r.r11, r.r10,    r.r9,
                          r.r8,         r.rdi, r.rsi, r.rdx, r.rcx, r.rax, r.eflags, r.rip};
    /* Unlike borrow_write, this stops at a guard page. */
    return process_vm_writev(thread->id, &(struct iovec){&frame, sizeof(frame)}, 1,
                             &(struct iovec){(void *)thread->frame, sizeof(frame)}, 1,
                             0) == sizeof(frame);
}

/* A restartable sequence must be aborted at a stop, which the kernel does only on the way back. */
static bool is_in_sequence(const struct borrowed_thread *thread)
{
    struct {
        uint64_t area;
        uint32_t unused[4];
    } configuration = {0};
    uint64_t sequence = 0;
    trace(GET_RSEQ_CONFIGURATION, thread, sizeof(configuration), &configuration);
    if (configuration.area && (long)thread->registers.orig_rax < 0)
        image_fetch(thread->image, configuration.area + 8, &sequence, sizeof(sequence));
    return sequence;
}

bool borrow_prepare(struct borrowed_thread *thread)
{
    thread->frame = thread->registers.rsp - RED_ZONE - sizeof(struct frame);
    uint64_t below[2] = {0}; /* For the return address, and the function's first push. */
    const uint64_t lowest = thread->frame - sizeof(below);
    /* Only ptrace's own read makes the main stack grow. */
    trace(PTRACE_PEEKDATA, thread, (long)lowest, below);
    if (is_in_sequence(thread) || !image_fetch(thread->image, lowest, below, sizeof(below)) ||
        !write_frame(thread))
        return false;
    /* It stays there, since another tool may be using it. */
    struct error *error = borrow_write(thread, place_of(thread, stub), stub, IMAGE_SPARE_CODE);
    error_free(error);
    return !error;
}

static struct user_regs_struct entry_at(const struct borrowed_thread *thread, const char *label)
{
    struct user_regs_struct entry = thread->registers;
    entry.rip = place_of(thread, label);
    entry.rsp = thread->frame;
    entry.orig_rax = -1;
    entry.eflags &= ~DIRECTION_FLAG;
    return entry;
}

/* Returns whether the fault was at the one instruction that is expected to cause any. */
static bool skip_exchange(const struct borrowed_thread *thread, struct user_regs_struct now)
{
    uint64_t code;
    if (!image_fetch(thread->image, now.rip, &code, sizeof(code)) || code != ATTACH_EXCHANGE_CODE)
        return false;
    now.rip += sizeof(code);
    set_registers(thread, now);
    return true;
}

/* Runs the stub up to stub_return, and gives the result of its system call. With a `done_signal`,
 * that call sends it. */
static struct error *run(struct borrowed_thread *thread, struct user_regs_struct entry,
                         int done_signal, uint64_t *result)
{
    if (thread->is_lost)
        return is_lost();
    /* After each of these steps the thread could go on by itself. */
    if (!thread->has_run)
        set_registers(thread, entry_at(thread, stub_return));
    thread->has_run = true;
    /* A fault with SIGSEGV blocked would cost the program its handler. */
    set_mask(thread, (thread->mask | OS_DEFERRABLE_SIGNALS) & ~os_signal_bit(SIGSEGV) &
                         ~(done_signal ? os_signal_bit(done_signal) : 0));
    set_registers(thread, entry);
    const uint64_t deadline = process_now() + CALL_PATIENCE;
    bool is_inside_call = false;
    /* A SIGSTOP is passed on. The kernel then keeps track of job control, and stops the thread as
     * it is let go, unless SIGCONT has come by then. */
    for (long passed = 0;;) {
        trace(done_signal ? PTRACE_CONT : PTRACE_SYSCALL, thread, 0, (void *)passed);
        const int stop = wait_for_stop(thread, deadline);
        struct user_regs_struct now = {0};
        if (!stop)
            return is_lost();
        trace(PTRACE_GETREGS, thread, 0, &now);
        thread->is_in_syscall_stop = stop == SYSCALL_STOP;
        is_inside_call ^= stop == SYSCALL_STOP;
        if (stop == (done_signal ?: SYSCALL_STOP) && !is_inside_call &&
            now.rip == place_of(thread, stub_return)) {
            *result = now.rax;
            return NULL;
        }
        passed = stop == SIGSTOP ? SIGSTOP : 0;
        if (stop == SIGSEGV && skip_exchange(thread, now))
            continue;
        if (!passed && stop != SYSCALL_STOP && stop != done_signal && !(stop >> 8))
            return error_new("the call raised signal %d, and was undone", stop);
    }
}

struct error *borrow_system_call(struct borrowed_thread *thread, const uint64_t words[7],
                                 uint64_t *result)
{
    struct user_regs_struct entry = entry_at(thread, stub_system_call);
    entry.rax = words[0], entry.rdi = words[1], entry.rsi = words[2], entry.rdx = words[3];
    entry.r10 = words[4], entry.r8 = words[5], entry.r9 = words[6];
    TRY(run(thread, entry, 0, result));
    return *result && -*result <= LARGEST_ERRNO ? error_new("%s", strerror((int)-*result)) : NULL;
}

/* A signal that has no effect on the process, or 0. */
static int spare_signal(const struct borrowed_thread *thread)
{
    const uint64_t used = thread->mask | process_status_number(thread->id, "SigCgt", 16);
    return !(used & os_signal_bit(SIGURG)) ? SIGURG : used & os_signal_bit(SIGWINCH) ? 0 : SIGWINCH;
}

/* The last number in a line of /proc/ID/status: the id in the thread's own pid namespace. */
static uint64_t inner_id(pid_t id, const char *key)
{
    char *status = process_file(id, "status", NULL), *line = status ? strstr(status, key) : NULL;
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    const uint64_t inner = last ? strtoull(last, NULL, 10) : 0;
    free(status);
    return inner;
}

struct error *borrow_call(struct borrowed_thread *thread, uint64_t function, uint64_t argument,
                          bool may_signal)
{
    struct user_regs_struct entry = entry_at(thread, stub);
    entry.rax = function;
    entry.rdi = argument;
    entry.r13 = inner_id(thread->id, "\nNStgid:");
    entry.r14 = inner_id(thread->id, "\nNSpid:");
    entry.r15 = may_signal && entry.r13 && entry.r14 ? spare_signal(thread) : 0;
    entry.r12 = entry.r15 ? SYS_tgkill : SYS_rt_sigprocmask;
    if (!entry.r15)
        entry.r13 = entry.r14 = 0; /* So the call does nothing. */

    _Alignas(64) char area[BORROW_VECTOR_BYTES];
    struct iovec vectors = {area, sizeof(area)};
    if (trace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &vectors) != 0)
        return error_new("cannot read its vector registers: %s", strerror(errno));
    uint64_t unused;
    struct error *error = run(thread, entry, (int)entry.r15, &unused);
    if (error && !thread->is_lost) {
        trace(PTRACE_SETREGSET, thread, NT_X86_XSTATE, &vectors);
        set_registers(thread, entry_at(thread, stub_return));
    }
    return error;
}

void borrow_forget_deadline(struct borrowed_thread *thread)
{
    if ((long)thread->registers.orig_rax >= 0 && (long)thread->registers.rax == -RESTART_BLOCK)
        thread->registers.rax = -RESTART_UNLESS_HANDLED;
}

/* The tool does the stub's work, since only so does the thread get its mask and its registers back
 * at the same instant. A pending signal then finds it where the program left it. */
void borrow_end(struct borrowed_thread *thread)
{
    if (thread->is_in_syscall_stop && !thread->is_lost) {
        /* From this kind of stop, the kernel would neither restart the call nor interrupt it. */
        trace(PTRACE_INTERRUPT, thread, 0, NULL);
        trace(PTRACE_CONT, thread, 0, NULL);
        wait_for_stop(thread, process_now() + CALL_PATIENCE);
    }
    close(thread->memory);
    if (thread->is_lost)
        return;
    if (thread->has_run)
        set_mask(thread, thread->mask);
    set_registers(thread, due_registers(thread));
    trace(PTRACE_DETACH, thread, 0, NULL);
}
