#include "shim/reach/interrupted_call.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { DEEPEST_WRAPPER = 512, MILLISECOND = 1000000 };

/* The thread's record of its wait, or NULL if it is not in one. A longjmp may have left it stale.
 */
static const struct timed_wait *find_wait(uintptr_t thread_pointer, uintptr_t sp)
{
    uintptr_t offset = (uintptr_t)&thread_self.wait - (uintptr_t)os_thread_pointer();
    const struct timed_wait *const *slot = (const void *)(thread_pointer + offset);
    if (!os_is_readable((uintptr_t)slot) || (uintptr_t)*slot - sp > DEEPEST_WRAPPER)
        return NULL;
    return *slot;
}

/* Sets the call's timeout to the time that is left. */
static void shorten(const struct timed_wait *wait, unsigned long long *milliseconds)
{
    uint64_t now = os_now(), left = wait->deadline > now ? wait->deadline - now : 0;
    if (wait->timeout)
        *wait->timeout = os_timespec(left);
    else if (wait->deadline)
        *milliseconds = (left + MILLISECOND - 1) / MILLISECOND;
}

#ifdef __x86_64__

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

/* The kernel's ERESTARTNOHAND: begin again, unless a signal handler runs. */
enum { RESTART_UNLESS_HANDLED = 514 };

enum { LONGEST_TRANSFER = 0x7ffff000 }; /* in one call */

#define HIDDEN __attribute__((visibility("hidden")))
/* The interrupted code expects its vector registers to survive a system call. */
#define GENERAL_REGISTERS __attribute__((target("general-regs-only"), no_sanitize_thread))

struct outcome {
    long result;
    long flags; /* 0, which no real flags are, if another stop has cut this call short too */
};

HIDDEN struct outcome transfer_call(long number, long a, long b, long c, long d, long e);
HIDDEN extern const char transfer_call_return[], transfer_resume[];

/* A thread comes to transfer_resume with a call's short count in rax, its number in r11, and its
 * return address in rcx. It leaves with the whole count, and nothing else changed that a system
 * call keeps. */
__asm__(".pushsection .text\n"
        ".globl transfer_call, transfer_call_return, transfer_resume\n"
        ".hidden transfer_call, transfer_call_return, transfer_resume\n"
        "transfer_call: .cfi_startproc\n"
        "mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx; mov %r8, %r10\n"
        "mov %r9, %r8; xor %r9d, %r9d; syscall\n"
        "transfer_call_return: mov %r11, %rdx; ret; .cfi_endproc\n"
        ".cfi_startproc; .cfi_def_cfa %rsp, 0; .cfi_register %rip, %rcx; nop\n"
        "transfer_resume: lea -128(%rsp), %rsp; .cfi_def_cfa_offset 128\n"
        "push %rcx; .cfi_def_cfa_offset 136; .cfi_offset %rip, -136\n"
        "push %rbp; .cfi_def_cfa_offset 144; .cfi_offset %rbp, -144\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi\n"
        "mov %r11, %rdi; mov %rsp, %rsi; mov %rax, %rdx; and $-16, %rsp; call transfer_finish\n"
        "lea -48(%rbp), %rsp; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9\n"
        "pop %rbp; .cfi_def_cfa %rsp, 136; .cfi_restore %rbp\n"
        "pop %rcx; .cfi_def_cfa_offset 128; .cfi_register %rip, %rcx\n"
        "lea 128(%rsp), %rsp; .cfi_def_cfa_offset 0; jmp *%rcx; .cfi_endproc\n"
        ".popsection");

/* On a socket that keeps messages apart, a short count is a short message. */
static GENERAL_REGISTERS bool wants_all(long socket, long flags)
{
    int type = 0;
    socklen_t size = sizeof type;
    transfer_call(SYS_getsockopt, socket, SOL_SOCKET, SO_TYPE, (long)&type, (long)&size);
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && type == SOCK_STREAM;
}

/* For sendfile and copy_file_range, whose offsets the kernel has already advanced. */
static GENERAL_REGISTERS long finish_copy(long number, const long *words, long done)
{
    bool is_sendfile = number == SYS_sendfile;
    unsigned long size = (unsigned long)words[is_sendfile ? 3 : 4];
    for (long total = size < LONGEST_TRANSFER ? (long)size : LONGEST_TRANSFER; done < total;) {
        struct outcome outcome = transfer_call(number, words[0], words[1], words[2],
                                               is_sendfile ? total - done : words[3], total - done);
        done += outcome.result > 0 ? outcome.result : 0;
        if (outcome.result <= 0 || outcome.flags)
            break;
    }
    return done;
}

/* Moves one buffer, as the call with this number and these arguments would. */
static GENERAL_REGISTERS struct outcome transfer_part(long number, const long *words, long start,
                                                      long size)
{
    switch (number) {
    case SYS_getrandom:
        return transfer_call(number, start, size, words[2], 0, 0);
    case SYS_sendto:
    case SYS_recvfrom:
        return transfer_call(number, words[0], start, size, words[3], 0);
    case SYS_sendmsg:
        return transfer_call(SYS_sendto, words[0], start, size, words[2], 0);
    case SYS_recvmsg:
        return transfer_call(SYS_recvfrom, words[0], start, size, words[2], 0);
    case SYS_write:
    case SYS_writev:
        return transfer_call(SYS_write, words[0], start, size, 0, 0);
    default: /* from a device that has no offset */
        return transfer_call(SYS_read, words[0], start, size, 0, 0);
    }
}

/* Transfers the rest of the call's buffers, and returns the total. */
HIDDEN GENERAL_REGISTERS __attribute__((used)) long transfer_finish(long number, const long *words,
                                                                    long done)
{
    if (number == SYS_sendfile || number == SYS_copy_file_range)
        return finish_copy(number, words, done);
    bool is_message = number == SYS_sendmsg || number == SYS_recvmsg;
    bool is_receiving = number == SYS_recvfrom || number == SYS_recvmsg;
    const struct msghdr *message = (const struct msghdr *)words[1];
    const long *buffer = number == SYS_getrandom ? words : words + 1;
    const struct iovec single = {(void *)buffer[0], (size_t)buffer[1]}, *part = &single;
    size_t parts = 1, skipped = (size_t)done;
    if (is_message || number == SYS_writev || number == SYS_readv) {
        part = is_message ? message->msg_iov : (const struct iovec *)words[1];
        parts = is_message ? message->msg_iovlen : (size_t)words[2];
    }
    if (is_receiving && !wants_all(words[0], words[is_message ? 2 : 3]))
        return done;
    for (; parts; parts--, skipped -= part++->iov_len) {
        while (skipped < part->iov_len) {
            long wanted = (long)(part->iov_len - skipped);
            struct outcome outcome =
                transfer_part(number, words, (long)((char *)part->iov_base + skipped), wanted);
            if (outcome.result <= 0)
                return done;
            done += outcome.result;
            skipped += (size_t)outcome.result;
            if (outcome.result < wanted && outcome.flags)
                return done;
        }
    }
    return done;
}

static struct stat status_of(unsigned long long file)
{
    struct stat status = {0};
    OS_CALL(SYS_fstat, file, &status);
    return status;
}

/* Whether the call would have gone on, had it not been stopped. */
static bool is_transfer(const struct user_regs_struct *registers)
{
    switch (registers->orig_rax) {
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
        return os_is_endless_device(status_of(registers->rdi));
    case SYS_sendfile: /* it stops by itself at a full pipe */
        return !S_ISFIFO(status_of(registers->rdi).st_mode);
    case SYS_copy_file_range:
    case SYS_getrandom:
    case SYS_writev:
    case SYS_sendmsg:
        return true;
    case SYS_write:
    case SYS_sendto:
        return registers->rax < registers->rdx;
    case SYS_recvfrom:
        return registers->rax < registers->rdx && registers->r10 & MSG_WAITALL;
    case SYS_recvmsg:
        return registers->rdx & MSG_WAITALL;
    default:
        return false;
    }
}

/* The other calls that fail at a stop are those on a socket that has a timeout. */
static bool has_timeout(const struct user_regs_struct *registers)
{
    switch (registers->orig_rax) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)registers->r10 > 0;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return registers->r10;
    case SYS_rt_sigtimedwait:
        return registers->rdx;
    default:
        return registers->orig_rax != SYS_semop;
    }
}

bool interrupted_call_repair(struct user_regs_struct *registers, uintptr_t thread_pointer)
{
    long result = (long)registers->rax;
    if ((long)registers->orig_rax < 0)
        return true;
    if (result > 0 && registers->rip == (uintptr_t)transfer_call_return) {
        registers->r11 = 0;
    } else if (result > 0 && is_transfer(registers)) {
        registers->rcx = registers->rip;
        registers->r11 = registers->orig_rax;
        registers->rip = (uintptr_t)transfer_resume;
        registers->orig_rax = -1ULL; /* The next stop may come before the thread has run. */
    }
    /* A failed close has closed the descriptor all the same. */
    if (result != -EINTR || registers->orig_rax == SYS_close)
        return true;
    registers->rax = (unsigned long long)-RESTART_UNLESS_HANDLED;
    const struct timed_wait *wait = find_wait(thread_pointer, registers->rsp);
    if (wait)
        shorten(wait, &registers->r10);
    return wait || !has_timeout(registers);
}

#else

/* The result has replaced the first argument, so only a call that left a record can begin again. */
bool interrupted_call_repair(struct user_regs_struct *registers, uintptr_t thread_pointer)
{
    const uint32_t system_call = 0xd4000001, *instruction = (const uint32_t *)registers->pc - 1;
    const struct timed_wait *wait = find_wait(thread_pointer, registers->sp);
    if (wait && (long)registers->regs[0] == -EINTR && *instruction == system_call) {
        shorten(wait, &registers->regs[3]);
        registers->regs[0] = wait->first_argument;
        registers->pc = (uintptr_t)instruction;
    }
    return true;
}

#endif
