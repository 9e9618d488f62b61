#include "common/series_store.h"

#include "common/disk/gzip.h"
#include "common/os_call.h"
#include "common/proc_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ARCHIVES_IN_A_SECOND = 10000 };

/* Times have six decimals. */
static uint64_t microseconds_after(const char *text, const char *key)
{
    const char *time = strstr(text, key);
    return time ? proc_text_number_after(time, key, 10) * 1000000 +
                      proc_text_number_after(time, ".", 10)
                : 0;
}

bool series_store_peek(const char *path, char *buffer, size_t size, struct series_head *head)
{
    int file = os_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    long length = file < 0 ? 0 : os_read(file, buffer, size - 1);
    if (file >= 0)
        os_close(file);
    buffer[length > 0 ? length : 0] = '\0';
    const char *start = length > 0 && gzip_has_header(buffer, (size_t)length)
                            ? buffer + GZIP_FIXED_HEADER_BYTES
                            : buffer;
    const char *text = strstr(start, "\n# heapsamp ") ?: "";
    /* Values have no blanks, so none can pass for a key. */
    *head = (struct series_head){
        .run = proc_text_number_after(text, " run=", 16),
        .tree = proc_text_number_after(text, " tree=", 16),
        .number = proc_text_number_after(text, " number=", 10),
        .live_bytes = *text ? proc_text_number_after(
                                  strchr(start, ':') ? strchr(start, ':') + 1 : "", ": ", 10)
                            : 0,
        .elapsed = microseconds_after(text, " elapsed="),
        .forked = microseconds_after(text, " forked="),
        .is_after_death = strstr(text, " trigger=killed "),
        .started = proc_text_number_after(text, " started=", 10),
        .peak_bytes = proc_text_number_after(text, "\n# peak bytes=", 10),
        .pid = (int)proc_text_number_after(text, " pid=", 10),
        .parent = (int)proc_text_number_after(text, " parent=", 10),
        .is_at_exit = strstr(text, " trigger=exit "),
    };
    return *text;
}

/* Not every file system has RENAME_NOREPLACE, or hard links. */
int series_store_move(const char *from, const char *to)
{
    long result = OS_CALL(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (result != -EINVAL && result != -ENOSYS && result != -EPERM)
        return (int)-result;
    result = OS_CALL(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0);
    if (result == 0)
        os_remove(from);
    else if (result != -EEXIST)
        result = OS_CALL(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
    return (int)-result;
}

/* A seccomp filter may forbid renaming, and then most likely removing the temporary file too. */
static bool may_move(void)
{
    return OS_MAY_CALL(SYS_renameat2, AT_FDCWD, 0, AT_FDCWD, 0, RENAME_NOREPLACE) ||
           OS_MAY_CALL(SYS_renameat, AT_FDCWD, 0, AT_FDCWD);
}

int series_store_write(const char *temporary, const char *path,
                       int (*fill)(int file, void *context), void *context)
{
    bool is_in_place = !may_move();
    if (is_in_place)
        temporary = path;
    int file = os_open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file == -EEXIST &&
        !is_in_place) { /* from a snapshot that a signal handler's _exit has cut short */
        os_remove(temporary);
        file = os_open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666);
    }
    if (file < 0)
        return -file;
    int error = fill(file, context);
    long closed = OS_CALL(SYS_close, file);
    if (!error && closed < 0 && closed != -EINTR && closed != -EPERM)
        error = (int)-closed;
    if (!error && !is_in_place)
        error = series_store_move(temporary, path);
    if (error)
        os_remove(temporary);
    return error;
}

/* As 20261225-072200, in UTC. gmtime would take a lock and read the time zone. */
static void write_time(struct emitter *out, uint64_t seconds)
{
    uint64_t day = seconds / 86400, year = 1970, month = 1;
    for (;; month++) {
        year += month > 12;
        month = month > 12 ? 1 : month;
        bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        uint64_t length = month == 2 ? 28UL + is_leap : 30 + (month + month / 8) % 2;
        if (day < length)
            break;
        day -= length;
    }
    emit_format(out, "%04lu%02lu%02lu-%02lu%02lu%02lu", year, month, day + 1, seconds / 3600 % 24,
                seconds / 60 % 60, seconds % 60);
}

bool series_store_make_archive(char *archive, const char *prefix, uint64_t unix_seconds)
{
    long result = -EEXIST;
    for (int attempt = 1; attempt < MOST_ARCHIVES_IN_A_SECOND && result == -EEXIST; attempt++) {
        struct emitter out = emit_into(archive, PATH_MAX);
        emit_format(&out, "%s.old-", prefix);
        write_time(&out, unix_seconds);
        if (attempt > 1)
            emit_format(&out, "-%d", attempt);
        result =
            emit_terminate(&out) ? OS_CALL(SYS_mkdirat, AT_FDCWD, archive, 0777) : -ENAMETOOLONG;
    }
    return result == 0;
}
