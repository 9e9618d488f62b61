#include "shim/base/log.h"

#include "shim/base/key_index.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static uint64_t first_stderr;
static bool is_remembered, shows_progress;
static struct emitter *diversion;
static const struct thread_state *diverting_thread;

static uint64_t identify_stderr(void)
{
    struct stat status;
    long result = OS_CALL(SYS_newfstatat, STDERR_FILENO, "", &status, AT_EMPTY_PATH);
    if (result != 0 && result != -EBADF) /* a seccomp filter may allow only the other */
        result = OS_CALL(SYS_fstat, STDERR_FILENO, &status);
    if (result != 0)
        return 0;
    return key_mix(key_mix(1, status.st_dev), status.st_ino) | 1;
}

uint64_t log_remember_stderr(void)
{
    if (!is_remembered)
        first_stderr = identify_stderr();
    is_remembered = true;
    return first_stderr;
}

void log_show_progress(bool shown)
{
    shows_progress = shown;
}

void log_divert(struct emitter *lines)
{
    diversion = lines;
    __atomic_store_n(&diverting_thread, lines ? &thread_self : NULL, __ATOMIC_RELAXED);
}

static bool can_write(void)
{
    struct pollfd wanted = {STDERR_FILENO, POLLOUT, 0};
    struct timespec no_wait = {0, 0};
    return !run.record.is_attached && first_stderr && identify_stderr() == first_stderr &&
           OS_CALL(SYS_ppoll, &wanted, 1, &no_wait) != 0;
}

static void write_line(const char *start, const char *format, va_list arguments)
{
    /* Too large for the caller's stack. A pipe that polls as writable takes this much without
     * blocking. No thread waits for another's line: it maps a buffer of its own. */
    static char shared[PIPE_BUF];
    static bool is_taken;
    if (!can_write())
        return;
    char *line = __atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE) ? os_map(PIPE_BUF) : shared;
    if (!line)
        return;
    struct emitter out = emit_into(line, PIPE_BUF);
    emit_format(&out, "%s", start);
    emit_format_list(&out, format, arguments);
    for (size_t i = 0; i < out.used; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
            line[i] = '?';
    line[out.used] = '\n';
    os_write(STDERR_FILENO, line, out.used + 1);
    if (line == shared)
        __atomic_clear(&is_taken, __ATOMIC_RELEASE);
    else
        os_unmap(line, PIPE_BUF);
}

void log_progress(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (shows_progress)
        write_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (__atomic_load_n(&diverting_thread, __ATOMIC_RELAXED) == &thread_self) {
        emit_format_list(diversion, format, arguments);
        emit_bytes(diversion, "\n", 1);
    } else {
        write_line("heapsamp: ", format, arguments);
    }
    va_end(arguments);
}
