#include "shim/series.h"

#include "common/retention.h"
#include "shim/earlier_runs.h"
#include "shim/mirror.h"
#include "shim/os.h"
#include "shim/run.h"
#include "shim/say.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 1000 };

static char base[PATH_MAX], prefix[PATH_MAX], path[PATH_MAX], temporary[PATH_MAX];
static bool has_pid, has_failed, must_announce_prefix;
static uint64_t last_number;

static struct retention_entry *kept;
static size_t kept_count, kept_capacity;

static void choose_prefix(bool with_pid)
{
    has_pid = with_pid;
    emit_string(prefix, sizeof prefix, with_pid ? "%s_%d" : "%s", base, run.record.pid);
}

static void announce_prefix(void)
{
    say_warning("another process is using %s, so this one writes %s.NNNN.heap", base, prefix);
    must_announce_prefix = false;
}

static void set_base(const char *given)
{
    struct emitter out = emit_into(base, sizeof base);
    os_absolute_path(&out, given);
    emit_terminate(&out);
    kept_count = 0;
}

static int folder_length(void)
{
    const char *slash = strrchr(base, '/');
    return slash ? (int)(slash + 1 - base) : 0;
}

void series_open(const char *given)
{
    set_base(given);
    choose_prefix(run.options[OPTION_USE_PID]);

    emit_string(path, sizeof path, "%.*s.", folder_length(), base);
    long refusal = OS_CALL(SYS_faccessat, AT_FDCWD, path, W_OK | X_OK);
    has_failed = refusal < 0;
    if (has_failed) {
        say_warning("cannot write snapshots to %.*s: %s; will keep trying", folder_length(), base,
                    os_error_text((int)-refusal));
    } else if (!has_pid &&
               !earlier_runs_clear(base, run.options[OPTION_CLEANUP], last_number > 0)) {
        choose_prefix(true);
        announce_prefix();
    }
}

void series_open_child(const char *given)
{
    if (given)
        set_base(given);
    choose_prefix(true);
    last_number = kept_count = 0;
    has_failed = false;
}

const char *series_prefix(void)
{
    return prefix;
}

static bool name_file(char *buffer, uint64_t number)
{
    return emit_string(buffer, PATH_MAX, "%s.%04lu.heap", prefix, number);
}

static bool exists(const char *name)
{
    return OS_CALL(SYS_faccessat, AT_FDCWD, name, F_OK) == 0;
}

static void remove_file(const char *name)
{
    OS_CALL(SYS_unlinkat, AT_FDCWD, name, 0);
}

/* Not every file system has RENAME_NOREPLACE, or hard links. */
static int publish(void)
{
    long result = OS_CALL(SYS_renameat2, AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE);
    if (result != -EINVAL && result != -ENOSYS)
        return (int)-result;
    result = OS_CALL(SYS_linkat, AT_FDCWD, temporary, AT_FDCWD, path, 0);
    if (result == 0)
        remove_file(temporary);
    else if (result != -EEXIST)
        result = OS_CALL(SYS_renameat, AT_FDCWD, temporary, AT_FDCWD, path);
    return (int)-result;
}

static int write_and_publish(uint64_t number, int (*write)(int, uint64_t, void *), void *context)
{
    int length = folder_length();
    if (!emit_string(temporary, sizeof temporary, EARLIER_RUNS_TEMPORARY_FORMAT, length, base,
                     base + length, run.record.pid, run.record.id))
        return ENAMETOOLONG;
    int file = os_open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file == -EEXIST) { /* from a snapshot that a signal handler's _exit has cut short */
        remove_file(temporary);
        file = os_open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666);
    }
    if (file < 0)
        return -file;
    int error = write(file, number, context);
    long closed = OS_CALL(SYS_close, file);
    if (!error)
        error = closed < 0 && closed != -EINTR ? (int)-closed : publish();
    if (error)
        remove_file(temporary);
    return error;
}

/* The next file's name is taken. */
static void step_aside(uint64_t number)
{
    bool is_ours = earlier_runs_is_this_run(path); /* the tool adds to a series too */
    if (!is_ours && !has_pid) {
        choose_prefix(true);
        must_announce_prefix = true;
        last_number = kept_count = 0;
        return;
    }
    /* An earlier process had our pid, or this one has been through exec. */
    if (!is_ours)
        earlier_runs_clear(prefix, false, false);
    if (exists(path))
        last_number = number;
}

static bool make_room_to_keep(void)
{
    if (kept_count < kept_capacity)
        return true;
    size_t capacity = kept_capacity ? 2 * kept_capacity : 256;
    struct retention_entry *larger = os_map(capacity * sizeof *kept), *old = kept;
    if (!larger)
        return false;
    if (old)
        memcpy(larger, old, kept_count * sizeof *kept);
    kept = larger;
    os_unmap(old, kept_capacity * sizeof *kept);
    kept_capacity = capacity;
    return true;
}

static void thin(uint64_t number)
{
    if (!run.options[OPTION_KEEP] || !make_room_to_keep())
        return;
    kept[kept_count++] = (struct retention_entry){number, os_now()};
    if (kept_count > (size_t)run.options[OPTION_KEEP] &&
        name_file(temporary, retention_thin(kept, kept_count--)))
        remove_file(temporary);
}

int series_add(int (*write)(int file, uint64_t number, void *context), void *context)
{
    int error = EEXIST;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && error == EEXIST; attempt++) {
        uint64_t number = mirror_share_series(prefix, last_number) + 1;
        if (!name_file(path, number))
            return ENAMETOOLONG;
        error = exists(path) ? EEXIST : write_and_publish(number, write, context);
        if (error == EEXIST)
            step_aside(number);
        if (!error) {
            last_number = number;
            mirror_share_series(prefix, number);
            thin(number);
        }
    }
    return error;
}

void series_report(int error, const char *reason)
{
    if (must_announce_prefix)
        announce_prefix();
    if (!error)
        say_progress("Dumping heap profile to %s (%s)", path, reason);
    else if (!has_failed)
        say_warning("cannot write %s: %s; will keep trying", path, os_error_text(error));
    has_failed = error != 0;
}
