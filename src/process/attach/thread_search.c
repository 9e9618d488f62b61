#include "process/attach/thread_search.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "process/attach/timeout.h"
#include "util/intern.h"
#include "util/map.h"

/* How long to wait for a better thread before trying one of each kind. */
#define RUNNING_DELAY (30 * MILLISECOND)
#define ADDRESSEE_DELAY (200 * MILLISECOND)
#define TRANSFER_DELAY (2000 * MILLISECOND)

enum { PASS_MICROSECONDS = 1000, CALL_WORDS = 7 /* The number and the arguments. */ };

/* What a thread is doing, by what a stop costs it. Best first. */
enum activity {
    WAITS,        /* Nothing. */
    WAITS_LONGER, /* Its timeout must be mended, which is not always possible. */
    RUNS,         /* Nothing, unless it has just begun a transfer. */
    TRANSFERS,    /* The call is cut short, and only the shim can mend that. */
    CANNOT_BE_USED
};

static enum activity activity_in(long number, const uint64_t *arguments)
{
    switch (number) {
    case SYS_futex:
        return (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ||
                       (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET
                   ? WAITS
                   : CANNOT_BE_USED;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_getrandom:
    case SYS_accept:
    case SYS_accept4:
    case SYS_openat:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_semop:
    case SYS_sched_yield:
        return WAITS;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)arguments[3] > 0 ? WAITS_LONGER : WAITS;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return arguments[3] ? WAITS_LONGER : WAITS;
    case SYS_rt_sigtimedwait:
        return arguments[2] ? WAITS_LONGER : WAITS;
    case SYS_io_uring_enter: /* After a submission it would return early. */
        return (unsigned)arguments[1] ? CANNOT_BE_USED : WAITS_LONGER;
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL ? TRANSFERS : WAITS;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL ? TRANSFERS : WAITS;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendfile:
    case SYS_copy_file_range:
        return TRANSFERS;
    default:
        return CANNOT_BE_USED;
    }
}

/* What the thread is doing, according to /proc. */
static enum activity observe(pid_t id)
{
    char *stat = process_file(id, "stat", NULL), *text = process_file(id, "syscall", NULL);
    const char state = stat ? *proc_text_stat_field(stat, PROC_STAT_STATE) : 0;
    uint64_t words[CALL_WORDS] = {0};
    char *rest = text;
    for (size_t i = 0; text && i < CALL_WORDS; i++)
        words[i] = strtoull(rest, &rest, 0);
    enum activity activity = !text || (state != 'R' && state != 'S') ? CANNOT_BE_USED
                             : rest == text                          ? RUNS
                                            : activity_in((long)words[0], words + 1);
    free(stat);
    free(text);
    return activity;
}

struct progress {
    struct thread_search *search;
    uint64_t began;
    struct map has_transferred; /* By thread. */
    struct error *refusal;      /* The latest of borrow_begin's. */
    bool has_stopped_any, is_done;
};

/* The thread waits for the tool at every step, so the tool goes first on a busy machine, if it may.
 */
static void set_urgent(bool is_urgent)
{
    sched_setscheduler(0, is_urgent ? SCHED_FIFO : SCHED_OTHER, &(struct sched_param){is_urgent});
}

static struct error *try_thread(struct progress *progress, pid_t id)
{
    struct thread_search *search = progress->search;
    struct borrowed_thread thread = {.id = id, .image = search->image};
    search->image->reader = id;
    set_urgent(true);
    const uint64_t began = process_now();
    struct error *error = NULL;
    error_free(progress->refusal);
    progress->refusal = borrow_begin(&thread);
    if (!progress->refusal) {
        progress->has_stopped_any = true;
        if (image_is_current(search->image))
            error = search->visit(&thread, search->context, &progress->is_done);
        borrow_end(&thread);
    }
    if (process_now() - began > search->pause)
        search->pause = process_now() - began;
    set_urgent(false);
    /* One that has not answered yet would stay stopped for as long as the search goes on. */
    if (!error && thread.is_lost && process_status_number(id, "TracerPid", 10))
        error = error_new("its thread %d is frozen or stuck in the kernel; try again later", id);
    return error;
}

/* A signal for the process is addressed to its main thread, and SIGCHLD to the child's parent.
 * While that thread is traced, the kernel does not discard an ignored signal, but wakes another
 * thread with it, whose epoll_wait then fails. */
static bool is_addressee(pid_t pid, pid_t id)
{
    char *children = process_file(pid, intern_format("task/%d/children", id), NULL);
    const bool has_children = children && *children;
    free(children);
    return id == pid || has_children;
}

static bool is_worth_a_stop(const struct progress *progress, pid_t id, enum activity activity,
                            bool has_siblings)
{
    const uint64_t age = process_now() - progress->began;
    if (has_siblings && age < ADDRESSEE_DELAY && is_addressee(progress->search->image->pid, id))
        return false;
    if (activity == RUNS)
        return age > (map_get(&progress->has_transferred, id) ? TRANSFER_DELAY : RUNNING_DELAY);
    return activity != TRANSFERS || (progress->search->image->shim_entry && age > TRANSFER_DELAY);
}

static struct error *try_threads(struct progress *progress, enum activity worst)
{
    struct process_ids threads = {0};
    process_list_threads(progress->search->image->pid, &threads);
    struct error *error = NULL;
    /* The last first, since the main thread is the likeliest to have work waiting. */
    for (size_t i = threads.count; i-- > 0 && !error && !progress->is_done;) {
        const pid_t id = threads.items[i];
        const enum activity activity = observe(id);
        *map_at(&progress->has_transferred, id) |= activity == TRANSFERS;
        if (activity <= worst && is_worth_a_stop(progress, id, activity, threads.count > 1) &&
            sandbox_suits(progress->search->sandbox, id))
            error = try_thread(progress, id);
    }
    vector_free(&threads);
    return error;
}

static struct error *give_up(struct progress *progress)
{
    struct process process;
    if (process_read(progress->search->image->pid, &process) && process.is_stopped)
        return error_new("it has been stopped meanwhile");
    if (!progress->has_stopped_any && progress->refusal)
        return error_new("%s", error_message(progress->refusal));
    return error_new("no safe point came within %.0f s: %s; try again later",
                     (double)(process_now() - progress->began) / (1000 * MILLISECOND),
                     progress->has_stopped_any
                         ? "one of its threads stayed in the loader"
                         : "its threads stayed in calls that a stop would cut short");
}

static struct error *run_passes(struct progress *progress)
{
    struct thread_search *search = progress->search;
    for (enum activity worst = WAITS;; worst = worst == WAITS ? WAITS_LONGER : TRANSFERS) {
        if (!image_follow(search->image))
            return error_new("it has ended, or has run another program");
        if (process_now() > search->deadline || getppid() != search->parent)
            return give_up(progress);
        TRY(try_threads(progress, worst));
        if (progress->is_done)
            return NULL;
        usleep(PASS_MICROSECONDS);
    }
}

struct error *thread_search_visit_each(struct thread_search *search, pid_t *ids, size_t count)
{
    struct progress progress = {.search = search};
    struct error *error = NULL;
    for (pid_t *id = ids; id < ids + count && !error && getppid() == search->parent &&
                          process_now() < search->deadline;
         id++) {
        progress.is_done =
            access(intern_format("/proc/%d/task/%d", search->image->pid, *id), F_OK) != 0;
        if (!progress.is_done && observe(*id) <= RUNS && sandbox_suits(search->sandbox, *id))
            error = try_thread(&progress, *id);
        if (progress.is_done)
            *id = 0;
    }
    error_free(progress.refusal);
    return error;
}

struct error *thread_search_run(struct thread_search *search)
{
    struct progress progress = {.search = search, .began = process_now()};
    struct error *error = run_passes(&progress);
    map_free(&progress.has_transferred);
    error_free(progress.refusal);
    return error;
}
