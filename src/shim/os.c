#include "shim/os.h"

#include "common/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*fast_clock)(clockid_t, struct timespec *);
static uint64_t mapped_bytes;

long os_call(long number, long a, long b, long c, long d, long e, long f)
{
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -errno;
    errno = saved;
    return result;
}

void os_use_fast_clock(void *clock_gettime)
{
    fast_clock = (int (*)(clockid_t, struct timespec *))clock_gettime;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0, 0};
    if (fast_clock)
        fast_clock(clock, &time);
    else
        OS_CALL(SYS_clock_gettime, clock, &time);
    return (uint64_t)(time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec);
}

uint64_t os_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t os_now_coarse(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

uint64_t os_unix_time(void)
{
    return read_clock(CLOCK_REALTIME);
}

int os_pid(void)
{
    return (int)OS_CALL(SYS_getpid);
}

size_t os_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

static void *map(size_t size, int flags)
{
    long address =
        OS_CALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);
    if (address < 0)
        return NULL;
    __atomic_fetch_add(&mapped_bytes, size, __ATOMIC_RELAXED);
    return (void *)address;
}

void *os_map(size_t size)
{
    return map(size, 0);
}

void *os_map_resident(size_t size)
{
    return map(size, MAP_POPULATE);
}

void os_unmap(void *address, size_t size)
{
    if (address && OS_CALL(SYS_munmap, address, size) == 0)
        __atomic_fetch_sub(&mapped_bytes, size, __ATOMIC_RELAXED);
}

uint64_t os_mapped_bytes(void)
{
    return __atomic_load_n(&mapped_bytes, __ATOMIC_RELAXED);
}

bool os_is_readable(uintptr_t address)
{
    /* The kernel has to read the word to compare it, and every sandbox allows futex. */
    const struct timespec no_wait = {0, 0};
    long result = OS_CALL(SYS_futex, address, FUTEX_WAIT_PRIVATE, 0x5eed1e55, &no_wait);
    return result == -EAGAIN || result == -ETIMEDOUT;
}

bool os_wait(uint32_t *word, uint32_t expected, uint64_t timeout)
{
    const struct timespec limit = {(time_t)(timeout / NANOSECONDS_PER_SECOND),
                                   (long)(timeout % NANOSECONDS_PER_SECOND)};
    long result = OS_CALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, timeout ? &limit : NULL);
    return result != -ETIMEDOUT;
}

void os_wake(uint32_t *word)
{
    OS_CALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

static uint64_t signal_bit(int number)
{
    return 1UL << (number - 1);
}

/* No real mask blocks SIGKILL, so its bit marks a mask that could not be read. */
uint64_t os_block_signals(uint64_t mask)
{
    uint64_t before = signal_bit(SIGKILL);
    OS_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &before, OS_SIGNAL_SET_SIZE);
    return before;
}

void os_restore_signals(uint64_t mask)
{
    if (!(mask & signal_bit(SIGKILL)))
        OS_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, OS_SIGNAL_SET_SIZE);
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
        os_block_signals(signal_bit(SIGPIPE) | signal_bit(SIGXFSZ) | signal_bit(SIGTTOU));
    /* A signal that the program blocks may already be pending, and then is the program's to take.
     */
    uint64_t pending = 0;
    if (mask & (signal_bit(SIGPIPE) | signal_bit(SIGXFSZ)))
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
        uint64_t raised = signal_bit(error == EPIPE ? SIGPIPE : SIGXFSZ);
        if (!(pending & raised))
            OS_CALL(SYS_rt_sigtimedwait, &raised, NULL, &no_wait, OS_SIGNAL_SET_SIZE);
    }
    os_restore_signals(mask);
    return error;
}

long os_read_file(const char *path, char *buffer, size_t size)
{
    /* Non-blocking, in case the name is a pipe's. */
    int file = os_open(path, O_RDONLY | O_NONBLOCK, 0);
    long length = file < 0 ? file : os_read(file, buffer, size - 1);
    buffer[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        os_close(file);
    return length;
}

void os_list_folder(const char *path, char *buffer, size_t size,
                    void (*visit)(int folder, const char *name, void *context), void *context)
{
    int folder = os_open(path, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0)
        return;
    for (long length; (length = OS_CALL(SYS_getdents64, folder, buffer, size)) > 0;) {
        for (long offset = 0; offset < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(buffer + offset);
            visit(folder, entry->d_name, context);
            offset += entry->d_reclen;
        }
    }
    os_close(folder);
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

const char *os_error_text(int error)
{
#if __GLIBC_PREREQ(2, 32)
    const char *text = strerrordesc_np(error); /* strerror may load a translation */
    return text ? text : "Unknown error";
#else
    return strerror(error);
#endif
}
