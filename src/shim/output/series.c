#include "shim/output/series.h"

#include "common/disk/disk_limit.h"
#include "common/retention.h"
#include "common/series_store.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/output/earlier_runs.h"
#include "shim/output/live_writer.h"
#include "shim/output/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ATTEMPTS = 1000 };

static char base[PATH_MAX], prefix[PATH_MAX], path[PATH_MAX], temporary[PATH_MAX];
static bool has_pid, has_failed, must_announce_prefix;
static bool is_over_limit, has_warned_of_limit;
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
    log_warning("another process is using %s, so this one writes %s.NNNN.heap", base, prefix);
    must_announce_prefix = false;
}

static void set_base(const char *given)
{
    struct emitter out = emit_into(base, sizeof base);
    os_absolute_path(&out, given);
    emit_terminate(&out);
    kept_count = 0;
}

void series_open(const char *given, bool with_pid)
{
    set_base(given);
    choose_prefix(with_pid);
    if (run.record.is_attached)
        return;

    emit_string(path, sizeof path, "%.*s.", series_name_folder_length(base), base);
    long refusal = OS_CALL(SYS_faccessat, AT_FDCWD, path, W_OK | X_OK);
    has_failed = refusal < 0 && refusal != -EPERM; /* a seccomp filter's, which tells nothing */
    if (has_failed) {
        log_warning("cannot write snapshots to %.*s: %s; will keep trying",
                    series_name_folder_length(base), base, os_error_text((int)-refusal));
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

static bool exists(const char *name)
{
    return OS_CALL(SYS_faccessat, AT_FDCWD, name, F_OK) == 0;
}

/* The next file's name is taken, so this finds a prefix and a number that are free. */
static void find_free_name(uint64_t number)
{
    enum earlier_runs_owner owner = earlier_runs_owner_of(path);
    if (owner != EARLIER_RUNS_THIS && !has_pid) {
        choose_prefix(true);
        must_announce_prefix = true;
        last_number = kept_count = 0;
        return;
    }
    /* The tool adds to a series too, and a sibling that had our pid keeps its files. */
    while (owner == EARLIER_RUNS_THIS || owner == EARLIER_RUNS_SIBLING) {
        last_number = number++;
        owner = series_name_snapshot(path, prefix, number) ? earlier_runs_owner_of(path)
                                                           : EARLIER_RUNS_NOBODY;
    }
    if (owner == EARLIER_RUNS_OTHER) {
        earlier_runs_clear(prefix, false, false);
        if (earlier_runs_owner_of(path) != EARLIER_RUNS_NOBODY)
            last_number = number;
    }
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
        series_name_snapshot(temporary, prefix, retention_thin(kept, kept_count--)))
        os_remove(temporary);
}

static void show_progress(void)
{
    lock_show_progress(&lock_dump);
}

/* This and series_add are not inlined, so that neither's frame lies under the other's calls. */
__attribute__((noinline)) void series_keep_within_limit(void)
{
    static struct disk_limit limit;
    limit = (struct disk_limit){
        .prefix = base,
        .tree = run.record.tree,
        .bytes = (uint64_t)run.options[OPTION_DISK_LIMIT],
        .map = os_map,
        .unmap = os_unmap,
        .is_alive = run_is_alive,
        .show_progress = show_progress,
    };
    is_over_limit = !disk_limit_add(&limit, path);
}

__attribute__((noinline)) int series_add(uint64_t *chosen, int (*fill)(int file, void *context),
                                         void *context)
{
    int error = EEXIST;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && error == EEXIST; attempt++) {
        uint64_t number = *chosen = live_writer_share_series(prefix, last_number) + 1;
        if (!series_name_snapshot(path, prefix, number) ||
            !series_name_temporary(temporary, base, run.record.pid, run.record.id))
            return ENAMETOOLONG;
        error = exists(path) ? EEXIST : series_store_write(temporary, path, fill, context);
        if (error == EEXIST)
            find_free_name(number);
        if (!error) {
            last_number = number;
            live_writer_share_series(prefix, number);
            thin(number);
        }
    }
    return error;
}

void series_open_spool(uid_t user)
{
    spool_open(base, user);
}

bool series_is_shut_out(int error)
{
    return spool_is_open() && (error == EACCES || error == ENOENT || error == ENOTDIR ||
                               error == EROFS || error == EPERM);
}

bool series_needs_spool(void)
{
    emit_string(path, sizeof path, "%.*s.", series_name_folder_length(base), base);
    return spool_is_open() &&
           series_is_shut_out((int)-OS_CALL(SYS_faccessat, AT_FDCWD, path, W_OK | X_OK));
}

int series_add_to_spool(uint64_t number, const char *text, size_t length, bool is_last)
{
    emit_string(path, sizeof path, "%s" SPOOL_ENDING, base);
    const int error = spool_add((struct spool_entry){.size = length,
                                                     .number = number,
                                                     .pid = has_pid ? run.record.pid : 0,
                                                     .has_ended = is_last},
                                text);
    if (!error)
        live_writer_share_series(prefix, last_number = number);
    return error;
}

void series_report(int error, const char *reason)
{
    if (must_announce_prefix)
        announce_prefix();
    if (!error)
        log_progress("Dumping heap profile to %s (%s)", path, reason);
    else if (!has_failed)
        log_warning("cannot write %s: %s; will keep trying", path, os_error_text(error));
    has_failed = error != 0;
    if (is_over_limit && !has_warned_of_limit)
        log_warning(DISK_LIMIT_PASSED, base);
    has_warned_of_limit |= is_over_limit;
}

bool series_has_begun(void)
{
    return last_number;
}
