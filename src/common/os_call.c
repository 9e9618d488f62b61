#include "common/os_call.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static os_guard *guard;
static os_file_runner *file_runner;

void os_set_guard(os_guard *allows)
{
    __atomic_store_n(&guard, allows, __ATOMIC_RELEASE);
}

bool os_may_call(long number, const long arguments[OS_ARGUMENTS])
{
    os_guard *allows = __atomic_load_n(&guard, __ATOMIC_ACQUIRE);
    return !allows || allows(number, arguments);
}

static long enter_kernel(long number, const long arguments[OS_ARGUMENTS])
{
#ifdef __x86_64__
    const long a = arguments[0], b = arguments[1], c = arguments[2], fourth = arguments[3],
               fifth = arguments[4], sixth = arguments[5];
    /* Nothing may come between these and the instruction, not even a sanitizer's check. */
    register long d __asm__("r10") = fourth, e __asm__("r8") = fifth, f __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(d), "r"(e), "r"(f)
                     : "rcx", "r11", "memory");
    return number;
#else
    const long first = arguments[0], second = arguments[1], third = arguments[2],
               fourth = arguments[3], fifth = arguments[4], sixth = arguments[5];
    register long a __asm__("x0") = first, b __asm__("x1") = second, c __asm__("x2") = third,
                    d __asm__("x3") = fourth, e __asm__("x4") = fifth, f __asm__("x5") = sixth,
                    call __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(a)
                     : "r"(b), "r"(c), "r"(d), "r"(e), "r"(f), "r"(call)
                     : "memory");
    return a;
#endif
}

/* Not inlined, so that its callers need no room for the arguments. */
__attribute__((noinline)) long os_call(long number, long a, long b, long c, long d, long e, long f)
{
    const long arguments[OS_ARGUMENTS] = {a, b, c, d, e, f};
#ifdef HEAPSAMP_DEBUG
    const long injected = os_may_call(number, arguments) ? os_debug_call(number, arguments) : 0;
    if (injected)
        return injected;
#endif
    return os_may_call(number, arguments) ? enter_kernel(number, arguments) : -EPERM;
}

/* No real mask blocks SIGKILL, so its bit marks a mask that could not be read. */
uint64_t os_block_signals(uint64_t mask)
{
    uint64_t before = os_signal_bit(SIGKILL);
    OS_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &before, OS_SIGNAL_SET_SIZE);
    return before;
}

void os_restore_signals(uint64_t mask)
{
    if (!(mask & os_signal_bit(SIGKILL)))
        OS_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, OS_SIGNAL_SET_SIZE);
}

void os_set_file_runner(os_file_runner *runner)
{
    __atomic_store_n(&file_runner, runner, __ATOMIC_RELAXED);
}

void os_with_files(void (*work)(void *), void *context)
{
    os_file_runner *runner = __atomic_load_n(&file_runner, __ATOMIC_RELAXED);
    if (runner)
        runner(work, context);
    else
        work(context);
}

int os_open(const char *path, int flags, int mode)
{
    long file;
    do
        file = OS_CALL(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, mode);
    while (file == -EINTR);
    return (int)file;
}

void os_close(int file)
{
    OS_CALL(SYS_close, file);
}

void os_remove(const char *path)
{
    OS_CALL(SYS_unlinkat, AT_FDCWD, path, 0);
}

long os_read(int file, void *buffer, size_t size)
{
    long length;
    do
        length = OS_CALL(SYS_read, file, buffer, size);
    while (length == -EINTR);
    return length;
}

int os_write(int file, const char *text, size_t length)
{
    uint64_t mask =
        os_block_signals(os_signal_bit(SIGPIPE) | os_signal_bit(SIGXFSZ) | os_signal_bit(SIGTTOU));
    /* A signal that the program blocks may already be pending, and then is the program's to take.
     */
    uint64_t pending = 0;
    if (mask & (os_signal_bit(SIGPIPE) | os_signal_bit(SIGXFSZ)))
        OS_CALL(SYS_rt_sigpending, &pending, OS_SIGNAL_SET_SIZE);

    int error = 0;
    while (length && !error) {
        long written = OS_CALL(SYS_write, file, text, length);
        if (written > 0) {
            text += written;
            length -= (size_t)written;
        } else if (written != -EINTR) {
            error = written ? (int)-written : EIO;
        }
    }
    if (error == EPIPE || error == EFBIG) {
        const struct timespec no_wait = {0, 0};
        uint64_t raised = os_signal_bit(error == EPIPE ? SIGPIPE : SIGXFSZ);
        if (!(pending & raised))
            OS_CALL(SYS_rt_sigtimedwait, &raised, NULL, &no_wait, OS_SIGNAL_SET_SIZE);
    }
    os_restore_signals(mask);
    return error;
}

struct reading {
    const char *path;
    char *buffer;
    size_t size;
    bool (*visit_line)(const char *line, void *context);
    void (*visit_name)(int folder, const char *name, void *context);
    void *context;
    long result;
};

static void read_start(void *argument)
{
    struct reading *job = argument;
    /* Non-blocking, in case the name is a pipe's. */
    int file = os_open(job->path, O_RDONLY | O_NONBLOCK, 0);
    job->result = file < 0 ? file : os_read(file, job->buffer, job->size - 1);
    if (file >= 0)
        os_close(file);
}

long os_read_file(const char *path, char *buffer, size_t size)
{
    struct reading job = {path, buffer, .size = size};
    os_with_files(read_start, &job);
    buffer[job.result > 0 ? job.result : 0] = '\0';
    return job.result;
}

static void read_lines(void *argument)
{
    struct reading *job = argument;
    int file = os_open(job->path, O_RDONLY, 0);
    if (file < 0)
        return;

    bool goes_on = true;
    size_t kept = 0;
    long length = 0;
    while (goes_on && (length = os_read(file, job->buffer + kept, job->size - kept)) > 0) {
        char *line = job->buffer, *end = line + kept + length;
        for (char *newline; goes_on && (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            goes_on = job->visit_line(line, job->context);
        }
        kept = (size_t)(end - line);
        memmove(job->buffer, line, kept);
    }
    os_close(file);
    job->result = length == 0 && !kept;
}

bool os_read_lines(const char *path, char *buffer, size_t size,
                   bool (*visit)(const char *line, void *context), void *context)
{
    struct reading job = {path, buffer, size, .visit_line = visit, .context = context};
    os_with_files(read_lines, &job);
    return job.result;
}

static void list_folder(void *argument)
{
    struct reading *job = argument;
    int folder = os_open(job->path, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0)
        return;
    long length;
    while ((length = OS_CALL(SYS_getdents64, folder, job->buffer, job->size)) > 0) {
        for (long offset = 0; offset < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(job->buffer + offset);
            job->visit_name(folder, entry->d_name, job->context);
            offset += entry->d_reclen;
        }
    }
    os_close(folder);
    job->result = length == 0;
}

bool os_list_folder(const char *path, char *buffer, size_t size,
                    void (*visit)(int folder, const char *name, void *context), void *context)
{
    struct reading job = {path, buffer, size, .visit_name = visit, .context = context};
    os_with_files(list_folder, &job);
    return job.result;
}

void os_absolute_path(struct emitter *out, const char *path)
{
    char *folder = out->buffer + out->used;
    if (path[0] != '/' && OS_CALL(SYS_getcwd, folder, out->capacity - out->used) > 0 &&
        folder[0] == '/') {
        out->used += strlen(folder);
        if (folder[1])
            emit_bytes(out, "/", 1);
        while (path[0] == '.' && path[1] == '/')
            path += 2;
    }
    emit_bytes(out, path, strlen(path));
}

/* glibc 2.32 and later. Unlike strerror, it loads no translation, and so does not allocate. */
const char *strerrordesc_np(int error) __attribute__((weak));

bool os_change_word(void *word, int operation, int operand)
{
    static uint32_t unused;
    return OS_CALL(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                   FUTEX_OP(operation, operand, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

bool os_is_writable(void *word)
{
    return os_change_word(word, FUTEX_OP_ADD, 0);
}

const char *os_error_text(int error)
{
    static const char *const older[] = {[EPERM] = "Operation not permitted",
                                        [ENOENT] = "No such file or directory",
                                        [EAGAIN] = "Resource temporarily unavailable",
                                        [ENOMEM] = "Cannot allocate memory",
                                        [EACCES] = "Permission denied",
                                        [ENOTDIR] = "Not a directory",
                                        [EMFILE] = "Too many open files",
                                        [EFBIG] = "File too large",
                                        [ENOSPC] = "No space left on device",
                                        [EROFS] = "Read-only file system"};
    const char *text = strerrordesc_np                                ? strerrordesc_np(error)
                       : (size_t)error < sizeof older / sizeof *older ? older[error]
                                                                      : NULL;
    return text ? text : "Unknown error";
}
