#include "process/scan_request.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "process/remote_call.h"

/* A process that allocates answers within this time. */
#define ANSWER_TIME (60 * MILLISECOND)
/* Only the process can tell that the copy which scans it was killed, so it is woken this often. */
#define REMINDER_TIME (1000 * MILLISECOND)
#define SIGNAL_DELAY (1000 * MILLISECOND)
#define PATIENCE (5000 * MILLISECOND)
#define LAST_SCAN_TIME (60000 * MILLISECOND)

enum { POLL_MICROSECONDS = 1000 };

/* Zeroed if it cannot be read. */
static struct live_scan read_state(const struct source *source)
{
    struct live_scan state;
    bool is_read = pread(source->file, &state, sizeof(state), offsetof(struct live_header, scan)) ==
                   sizeof(state);
    return is_read ? state : (struct live_scan){0};
}

static pid_t choose_thread(pid_t pid)
{
    struct process_threads threads = {0};
    process_list_threads(pid, &threads);
    pid_t chosen = 0;
    for (size_t i = 0; i < threads.count && !chosen; i++) {
        pid_t id = threads.items[i];
        char name[32];
        snprintf(name, sizeof(name), "task/%d/stat", id);
        char *stat = process_file(pid, name, NULL);
        /* Not the shim's own, and none that is stopped, has ended, or waits for a disk. */
        if (stat && !strstr(stat, " (heapsamp) ") && strchr("RS", strrchr(stat, ')')[2]))
            chosen = id;
        free(stat);
    }
    vector_free(&threads);
    return chosen;
}

/* The file says where to jump, so it must be this very process's, and not from before an exec. */
static bool has_mapped(pid_t id, const struct source *source)
{
    struct stat status;
    char *map = fstat(source->file, &status) == 0 ? process_file(id, "maps", NULL) : NULL;
    bool is_mapped = false;
    for (char *rest = map, *line; !is_mapped && (line = strsep(&rest, "\n"));) {
        char wanted[64];
        snprintf(wanted, sizeof(wanted), " rw-s 00000000 %02x:%02x %" PRIu64 " ",
                 major(status.st_dev), minor(status.st_dev), (uint64_t)status.st_ino);
        is_mapped = strstr(line, wanted);
    }
    free(map);
    return is_mapped;
}

/* libc's thread pointer points to itself. Go without cgo sets its own, and the shim would fault. */
static bool has_libcs_tls(const struct remote_thread *thread)
{
#ifdef __x86_64__
    uint64_t pointer = thread->registers.fs_base, self = 0;
    error_free(remote_read(thread->id, pointer, &self, sizeof(self)));
    return pointer && self == pointer;
#else
    (void)thread;
    return true;
#endif
}

static struct error *call_shim(struct remote_thread *thread, const struct source *source)
{
    const struct live_scan state = read_state(source);
    struct user_regs_struct *registers = &thread->registers;
    if (!has_mapped(thread->id, source))
        return error_new("the process no longer has its live profile");
    if (!has_libcs_tls(thread))
        return error_new("its threads are not libc's, as in a Go program without cgo");
    if (remote_stack_pointer(thread) - state.stack_start < state.stack_end - state.stack_start)
        return NULL; /* It is in an earlier call, whose tool has died. */
    uint64_t place = state.stack_end - sizeof(*registers);
    TRY(remote_write(thread->id, place, registers, sizeof(*registers)));
    TRY(remote_call(thread, &(struct remote_call){.function = state.function,
                                                  .arguments = {place},
                                                  .stack_top = place,
                                                  .signal_return = state.signal_return}));
    return remote_read(thread->id, place, registers, sizeof(*registers));
}

static void announce_waking(const struct source *source, uint64_t is_waking)
{
    error_free(source_write(source, offsetof(struct live_header, scan.is_waking), &is_waking,
                            sizeof(is_waking)));
}

static struct error *wake(const struct source *source)
{
    pid_t pid = source->process.pid;
    struct remote_thread thread = {.id = pid ? choose_thread(pid) : 0};
    if (!thread.id)
        return error_new("no thread of it can run");
    thread.is_own_child = thread.id == pid && source->process.parent == getpid();
    /* There is one stack for such calls. A lock of lockf's would end at any close of the file. */
    int lock = source_reopen(source);
    struct error *error = NULL;
    if (lock >= 0 && fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) {
        announce_waking(source, true);
        if (!(error = remote_stop(&thread))) {
            error = call_shim(&thread, source);
            remote_resume(&thread);
        }
        announce_waking(source, false);
    }
    if (lock >= 0)
        close(lock);
    return error;
}

/* Asks for a scan that starts after now, and waits until one has started. `*number` is the
 * scan's. */
static struct error *start(const struct source *source, bool is_before_signal, uint64_t deadline,
                           uint64_t *number)
{
    uint64_t request[] = {is_before_signal, *number = read_state(source).started + 1};
    TRY(source_write(source, offsetof(struct live_header, scan.is_before_signal), request,
                     sizeof(request)));
    struct error *refusal = NULL;
    for (uint64_t due = process_now() + ANSWER_TIME; read_state(source).started < *number;) {
        struct live_scan state = read_state(source);
        if (source_state(source) != SOURCE_RUNNING)
            return error_free(refusal), error_new("the process has ended");
        if (state.finished < state.started && !is_before_signal)
            deadline = process_now() + PATIENCE; /* Another tool's scan comes first. */
        if (process_now() > deadline)
            return refusal ? error_context(refusal, "it does not allocate, and cannot be woken")
                           : error_new("the process does not answer");
        if (process_now() >= due) {
            error_free(refusal);
            refusal = wake(source);
            due = process_now() + 4 * ANSWER_TIME;
            deadline = refusal && is_before_signal ? 0 : deadline;
        } else {
            usleep(POLL_MICROSECONDS);
        }
    }
    error_free(refusal);
    return NULL;
}

struct error *scan_request_now(const struct source *source)
{
    if (source->run.is_attached)
        return error_new("it was attached to, and a scan must know every block since the start; "
                         "restart it with 'heapsamp run'");
    if (!read_state(source).is_on)
        return error_new("it was started without HEAP_PROFILE_REACH=1, which 'heapsamp run' sets");
    for (uint64_t deadline = process_now() + PATIENCE, number;;) {
        TRY(start(source, false, process_now() + PATIENCE, &number));
        for (uint64_t due = process_now() + REMINDER_TIME; read_state(source).finished < number;) {
            if (source_state(source) == SOURCE_CLOSED || !source_is_locked(source))
                return error_new("the process has ended");
            if (process_now() >= due) {
                error_free(wake(source));
                due = process_now() + REMINDER_TIME;
            }
            usleep(POLL_MICROSECONDS);
        }
        uint32_t obstacle = read_state(source).skip.obstacle;
        if (!obstacle)
            return NULL;
        if ((obstacle != SCAN_BUSY && obstacle != SCAN_MISSED_UNFORKED) || process_now() > deadline)
            return error_new("%s",
                             scan_record_explain(obstacle < SCAN_OBSTACLES ? obstacle : SCAN_DIED));
    }
}

void scan_request_before_signal(const struct source *source)
{
    uint64_t number;
    if (read_state(source).is_on)
        error_free(start(source, true, process_now() + SIGNAL_DELAY, &number));
}

bool scan_request_if_overdue(const struct source *source)
{
    struct live_header header;
    struct error *error = live_read_header(source->file, &header);
    const struct live_scan *state = &header.scan;
    if (!error && state->is_on && state->started == state->finished && state->due != UINT64_MAX &&
        (header.last_change >= state->skip.time || state->skip.obstacle == SCAN_MISSED_UNFORKED) &&
        source_elapsed(source, &header) > state->due + ANSWER_TIME)
        error = wake(source);
    error_free(error);
    return !error;
}

void scan_request_wait(const struct source *source)
{
    uint64_t deadline = process_now() + LAST_SCAN_TIME;
    for (struct live_scan state; state = read_state(source), state.finished < state.started &&
                                                                 source_is_locked(source) &&
                                                                 process_now() < deadline;)
        usleep(POLL_MICROSECONDS);
}
