#include "process/source.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "process/live_scan.h"
#include "process/usage.h"
#include "util/intern.h"

const char *source_user_name(uid_t user)
{
    const struct passwd *entry = getpwuid(user);
    return entry ? intern(entry->pw_name) : intern_format("user %u", user);
}

static struct error *check_status(const struct stat *status, uid_t other_owner)
{
    uid_t caller = geteuid();
    bool is_allowed =
        status->st_uid == caller ||
        (caller == 0 && (other_owner == SOURCE_ANY_OWNER || other_owner == status->st_uid));
    if (!S_ISREG(status->st_mode))
        return error_new("not a regular file, so it is not trusted as a live profile");
    if (!is_allowed)
        return error_new("it belongs to another user (%s); %s", source_user_name(status->st_uid),
                         caller ? "run heapsamp as that user"
                                : "if you trust it, give this path in place of the pid");
    if (status->st_mode & (S_IRWXG | S_IRWXO))
        return error_new("other users have access to it (mode %04o), so it is not trusted as a "
                         "live profile",
                         status->st_mode & ALLPERMS);
    return NULL;
}

static struct error *open_checked(const char *path, uid_t other_owner, struct source *source)
{
    /* Checked before opening, which a device would act on, and after, against a swap. */
    struct stat status;
    if (lstat(path, &status) != 0)
        return error_new("%s", strerror(errno));
    TRY(check_status(&status, other_owner));
    source->file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (source->file < 0 || fstat(source->file, &status) != 0)
        return error_new("%s", strerror(errno));
    TRY(check_status(&status, other_owner));
    source->owner = status.st_uid;

    struct live_header header;
    TRY(live_read_header(source->file, &header));
    source->run = header.run;
    struct process process;
    if (process_read(header.run.pid, &process) && process.started == header.run.started)
        source->process = process;
    return NULL;
}

struct error *source_open(const char *path, uid_t other_owner, struct source *source)
{
    *source = (struct source){.file = -1, .path = memory_copy(path, strlen(path))};
    struct error *error = error_context(open_checked(path, other_owner, source), "%s", path);
    if (error)
        source_close(source);
    return error;
}

void source_close(struct source *source)
{
    if (source->path && source->file >= 0)
        close(source->file);
    free(source->path);
    source->path = NULL;
}

static bool is_locked(const struct source *source)
{
    if (flock(source->file, LOCK_SH | LOCK_NB) != 0)
        return true;
    flock(source->file, LOCK_UN);
    return false;
}

static bool is_abandoned(const struct source *source)
{
    if (!is_locked(source))
        return true;
    /* A child that has not yet run any of the shim's code holds its parent's lock. */
    struct process process = source->process;
    return process.pid && !process_refresh(&process);
}

enum source_state source_state(const struct source *source)
{
    /* In this order, because a process closes its profile before it ends. */
    bool is_gone = is_abandoned(source);
    struct stat status;
    uint32_t finished = 0;
    if (pread(source->file, &finished, sizeof(finished), offsetof(struct live_header, finished)) <
            0 ||
        finished || fstat(source->file, &status) != 0 || status.st_nlink == 0)
        return SOURCE_CLOSED;
    return is_gone ? SOURCE_DIED : SOURCE_RUNNING;
}

uint64_t source_elapsed(const struct source *source, const struct live_header *header)
{
    bool has_own_clock = process_has_own_namespace(source->process.pid, "time");
    uint64_t now = process_clock(has_own_clock ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    uint64_t origin = has_own_clock ? header->unix_origin : header->clock_origin;
    return now > origin ? now - origin : 0;
}

/* Returns the memory map, or NULL. */
static char *measure(const struct source *source, struct snapshot_moment *moment,
                     struct record_memory *memory)
{
    pid_t pid = source->process.pid;
    char *statm = process_file(pid, "statm", NULL), *status = process_file(pid, "status", NULL);
    char *map = process_file(pid, "maps", NULL);
    struct snapshot_moment measured = *moment;
    measured.memory = memory;
    if (statm)
        proc_text_memory(statm, sysconf(_SC_PAGESIZE), &memory->rss, &memory->anonymous);
    if (map)
        measured.profiler_bytes += usage_of_memory(pid, map, memory);
    struct stat own;
    if (status && fstat(source->file, &own) == 0) {
        /* The live profile is shared memory too. */
        uint64_t shared = proc_text_status_number(status, "\nRssShmem:") << 10,
                 ours = own.st_blocks * S_BLKSIZE;
        memory->shared = shared > ours ? shared - ours : 0;
        memory->swap = proc_text_status_number(status, "\nVmSwap:") << 10;
        memory->threads = proc_text_status_number(status, "\nThreads:");
        usage_of_time(pid, status, &measured.activity);
    }
    free(statm);
    free(status);
    /* After an exit or an exec they may be cut short, or another program's. */
    if (source_state(source) == SOURCE_RUNNING) {
        *moment = measured;
        return map;
    }
    free(map);
    return NULL;
}

struct error *source_take_snapshot(const struct source *source,
                                   const struct source_request *request,
                                   struct source_snapshot *snapshot)
{
    enum source_state state = source_state(source);
    bool is_running = state == SOURCE_RUNNING, has_died = state == SOURCE_DIED;
    struct live_copy copy;
    TRY(error_context(live_copy_read(source->file, is_running ? &source->process : NULL, &copy),
                      "%s", source->path));
    copy.header->run.tree = request->tree ?: copy.header->run.tree;
    const struct live_header *header = copy.header;
    struct snapshot_moment moment = {
        .trigger = request->trigger
                       ?: has_died ? RECORD_AFTER_DEATH
                                   : RECORD_FROM_OUTSIDE,
        .reason = request->reason
                      ?: has_died ? "Killed or crashed"
                                  : "Read from the live profile",
        .number = request->number,
        .profiler_bytes = header->profiler_bytes,
        .drop_cause = header->incomplete == LIVE_JUST_FORKED ? "fork"
                      : header->incomplete                   ? "disk"
                                                             : NULL,
        .activity.listens = header->listens,
    };
    if (is_running)
        moment.elapsed = source_elapsed(source, header);
    else if (request->death > header->clock_origin)
        moment.elapsed = request->death - header->clock_origin;
    if (moment.elapsed < header->last_change)
        moment.elapsed = header->last_change;
    moment.unix_time =
        is_running ? process_clock(CLOCK_REALTIME) : header->unix_origin + moment.elapsed;

    struct record_memory memory = {0};
    /* A worker sets its title after the fork, and so after the shim has read it. */
    const char *title = is_running ? process_title(source->process.pid) : "";
    snprintf(copy.header->run.command, sizeof(header->run.command), "%s",
             *title ? title : source->run.command);
    char *map = is_running ? measure(source, &moment, &memory) : NULL;
    if (is_running && request->scan) {
        request->scan(request->context, source, header->last_change);
        const struct live_scan latest = live_scan_state(source->file);
        struct scan_result *result =
            latest.number > header->scan.number ? live_scan_read(source->file, &latest) : NULL;
        if (result) {
            free(copy.scan);
            copy.scan = result;
        }
    }
    snapshot->text = live_copy_snapshot(&copy, &moment, map, &snapshot->size);
    snapshot->gap = header->incomplete;
    free(map);
    live_copy_free(&copy);
    return NULL;
}

int source_reopen(const struct source *source)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", source->file);
    return open(path, O_WRONLY | O_CLOEXEC);
}

struct error *source_write(const struct source *source, size_t offset, const void *bytes,
                           size_t size)
{
    int file = source_reopen(source);
    struct error *error = file < 0 || pwrite(file, bytes, size, offset) < 0
                              ? error_new("%s: cannot write: %s", source->path, strerror(errno))
                              : NULL;
    if (file >= 0)
        close(file);
    return error;
}

void source_remove(const struct source *source)
{
    unlink(source->path);
}
