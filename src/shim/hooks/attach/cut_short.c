#include "shim/hooks/attach/cut_short.h"

#include "shim/base/os.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#ifdef __x86_64__

enum { LONGEST_TRANSFER = 0x7ffff000 }; /* in one call */

#define HIDDEN __attribute__((visibility("hidden")))
/* The interrupted code expects its vector registers to survive a system call. */
#define GENERAL_REGISTERS __attribute__((target("no-sse,no-mmx"), no_sanitize_thread))

struct outcome {
    long result;
    long flags; /* 0, which no real flags are, if another stop has cut this call short too */
};

HIDDEN struct outcome resume_call(long number, long a, long b, long c, long d, long e);
HIDDEN extern const char resume_call_return[], resume_entry[];

/* A thread comes to resume_entry with a call's short count in rax, its number in r11, and its
 * return address in rcx. It leaves with the whole count, and nothing else changed that a system
 * call keeps. For a socket's timeout, rax holds minus the nanoseconds that are left. */
__asm__(".pushsection .text\n"
        ".globl resume_call, resume_call_return, resume_entry\n"
        ".hidden resume_call, resume_call_return, resume_entry\n"
        "resume_call: .cfi_startproc\n"
        "mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx; mov %r8, %r10\n"
        "mov %r9, %r8; xor %r9d, %r9d; syscall\n"
        "resume_call_return: mov %r11, %rdx; ret; .cfi_endproc\n"
        ".cfi_startproc; .cfi_def_cfa %rsp, 0; .cfi_register %rip, %rcx; nop\n"
        "resume_entry: lea -128(%rsp), %rsp; .cfi_def_cfa_offset 128\n"
        "push %rcx; .cfi_def_cfa_offset 136; .cfi_offset %rip, -136\n"
        "push %rbp; .cfi_def_cfa_offset 144; .cfi_offset %rbp, -144\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi\n"
        "mov %r11, %rdi; mov %rsp, %rsi; mov %rax, %rdx; and $-16, %rsp; call resume_finish\n"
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
    resume_call(SYS_getsockopt, socket, SOL_SOCKET, SO_TYPE, (long)&type, (long)&size);
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && type == SOCK_STREAM;
}

/* For sendfile and copy_file_range, whose offsets the kernel has already advanced. */
static GENERAL_REGISTERS long finish_copy(long number, const long *words, long done)
{
    bool is_sendfile = number == SYS_sendfile;
    unsigned long size = (unsigned long)words[is_sendfile ? 3 : 4];
    for (long total = size < LONGEST_TRANSFER ? (long)size : LONGEST_TRANSFER; done < total;) {
        struct outcome outcome = resume_call(number, words[0], words[1], words[2],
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
        return resume_call(number, start, size, words[2], 0, 0);
    case SYS_sendto:
    case SYS_recvfrom:
        return resume_call(number, words[0], start, size, words[3], 0);
    case SYS_sendmsg:
        return resume_call(SYS_sendto, words[0], start, size, words[2], 0);
    case SYS_recvmsg:
        return resume_call(SYS_recvfrom, words[0], start, size, words[2], 0);
    case SYS_write:
    case SYS_writev:
        return resume_call(SYS_write, words[0], start, size, 0, 0);
    default: /* from a device that has no offset */
        return resume_call(SYS_read, words[0], start, size, 0, 0);
    }
}

static GENERAL_REGISTERS bool is_receiving_call(long number)
{
    return number == SYS_read || number == SYS_readv || number == SYS_recvfrom ||
           number == SYS_recvmsg || number == SYS_accept || number == SYS_accept4;
}

/* Waits for what is left of a socket's timeout, and then makes the call. The kernel counts down
 * ppoll's time, so a later stop costs nothing. */
static GENERAL_REGISTERS long finish_wait(long number, const long *words, long left)
{
    struct pollfd socket = {(int)words[0], is_receiving_call(number) ? POLLIN : POLLOUT, 0};
    struct timespec time = {left / NANOSECONDS_PER_SECOND, left % NANOSECONDS_PER_SECOND};
    const long ready = resume_call(SYS_ppoll, (long)&socket, 1, (long)&time, 0, 0).result;
    if (ready <= 0)
        return ready ?: -EAGAIN;
    register long fourth __asm__("r10") = words[3], fifth __asm__("r8") = words[4],
                         sixth __asm__("r9") = words[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

/* Transfers the rest of the call's buffers, and returns the total. */
HIDDEN GENERAL_REGISTERS __attribute__((used)) long resume_finish(long number, const long *words,
                                                                  long done)
{
    if (done < 0)
        return finish_wait(number, words, -done);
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

/* The nanoseconds that a call on a socket may wait, or 0. */
static uint64_t socket_timeout(const struct user_regs_struct *registers)
{
    const long number = (long)registers->orig_rax;
    const bool is_sending = number == SYS_write || number == SYS_writev || number == SYS_sendto ||
                            number == SYS_sendmsg;
    struct timeval time = {0, 0};
    socklen_t size = sizeof time;
    if ((is_sending || is_receiving_call(number)) && OS_MAY_CALL(SYS_ppoll, 0))
        OS_CALL(SYS_getsockopt, registers->rdi, SOL_SOCKET, is_sending ? SO_SNDTIMEO : SO_RCVTIMEO,
                &time, &size);
    return time.tv_sec < INT32_MAX
               ? os_nanoseconds((struct timespec){time.tv_sec, time.tv_usec * 1000})
               : 0;
}

void cut_short_mend(struct user_regs_struct *registers, uint64_t waited)
{
    const bool has_count = (long)registers->orig_rax >= 0 && (long)registers->rax > 0;
    const uint64_t timeout = waited ? socket_timeout(registers) : 0;
    if (has_count && registers->rip == (uintptr_t)resume_call_return) {
        registers->r11 = 0;
    } else if (timeout || (has_count && is_transfer(registers))) {
        if (timeout)
            registers->rax = timeout > waited ? waited - timeout : -1ULL;
        registers->rcx = registers->rip;
        registers->r11 = registers->orig_rax;
        registers->rip = (uintptr_t)resume_entry;
        registers->orig_rax = -1ULL; /* The next stop may come before the thread has run. */
    }
}

#endif
