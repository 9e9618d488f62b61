#include "process/attach/safe_point.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "process/attach/stack_check.h"
#include "util/map.h"

/* How long to wait for a better thread before trying one of each kind. */
#define RUNNING_DELAY (30 * MILLISECOND)
#define PARTIAL_STACK_DELAY (500 * MILLISECOND)
#define TRANSFER_DELAY (2000 * MILLISECOND)
/* After this, libraries and threads may have come and gone. */
#define MAP_LIFETIME (300 * MILLISECOND)

enum { PASS_MICROSECONDS = 300, CALL_WORDS = 9 /* The number, the arguments, sp and pc. */ };

/* What a thread is doing, by what a stop costs it. Best first. */
enum activity {
    WAITS,        /* Nothing. */
    WAITS_LONGER, /* Its timeout starts over. */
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

/* What the thread is doing, according to /proc. `*place` tells one blocking call from another. */
static enum activity observe(pid_t id, uint64_t *place)
{
    char *stat = process_file(id, "stat", NULL), *text = process_file(id, "syscall", NULL);
    const char state = stat ? *proc_text_stat_field(stat, PROC_STAT_STATE) : 0;
    uint64_t words[CALL_WORDS] = {0};
    char *rest = text;
    *place = 0;
    for (size_t i = 0; text && i < CALL_WORDS; i++)
        *place = map_hash(*place + (words[i] = strtoull(rest, &rest, 0)));
    enum activity activity = !text || (state != 'R' && state != 'S') ? CANNOT_BE_USED
                             : rest == text                          ? RUNS
                                            : activity_in((long)words[0], words + 1);
    free(stat);
    free(text);
    return activity;
}

static enum stack_top top_of(const struct remote_thread *thread)
{
    const struct user_regs_struct *r = &thread->registers;
    const long number = (long)r->orig_rax;
    enum activity activity =
        activity_in(number, (const uint64_t[]){r->rdi, r->rsi, r->rdx, r->r10});
    /* The allocator also reads and wakes waiters, but never waits in those calls. */
    bool may_be_allocators = number == SYS_read || number == SYS_pread64 || number == SYS_openat ||
                             number == SYS_getrandom || number == SYS_futex;
    if (activity == CANNOT_BE_USED || (may_be_allocators && !remote_was_waiting(thread)))
        return TOP_ELSEWHERE;
    return activity == TRANSFERS ? TOP_IN_TRANSFER : TOP_IN_PLAIN_CALL;
}

struct progress {
    struct safe_point_search *search;
    struct stack_checker *checker;
    uint64_t began, mapped;
    /* By thread. Stopping it again and again would keep a timeout from ever running out. */
    struct map unsafe_place, has_transferred;
    struct error *refusal; /* The latest of remote_stop's. */
    bool has_stopped_any, is_done;
};

static bool takes_partial(const struct progress *progress)
{
    return process_now() - progress->began > PARTIAL_STACK_DELAY;
}

static struct error *judge_and_visit(struct progress *progress, struct remote_thread *thread,
                                     uint64_t place)
{
    struct safe_point_search *search = progress->search;
    search->image->reader = thread->id;
    if (!image_is_current(search->image))
        return NULL;
    TRY(search->inspect(thread, search->context));
    const enum stack_top top = top_of(thread);
    const enum stack_verdict verdict = stack_checker_judge(progress->checker, thread, top);
    /* A transfer that the stop has cut short stays so unless the shim sees it now. */
    if (verdict == STACK_SAFE || (verdict == STACK_SAFE_AS_FAR_AS_SEEN &&
                                  (takes_partial(progress) || top == TOP_IN_TRANSFER)))
        return search->visit(thread, search->context, &progress->is_done);
    *map_at(&progress->unsafe_place, thread->id) = place;
    return NULL;
}

/* The thread waits for the tool at every step, so the tool goes first on a busy machine, if it may.
 * Returns whether that has changed anything. */
static bool set_urgent(bool is_urgent)
{
    return sched_getscheduler(0) == (is_urgent ? SCHED_OTHER : SCHED_FIFO) &&
           sched_setscheduler(0, is_urgent ? SCHED_FIFO : SCHED_OTHER,
                              &(struct sched_param){is_urgent}) == 0;
}

static struct error *try_thread(struct progress *progress, pid_t id, uint64_t place)
{
    /* Ctrl-Z must not leave the thread stopped with the tool. */
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTSTP);
    sigprocmask(SIG_BLOCK, &stops, &before);
    struct remote_thread thread = {.id = id};
    const bool is_urgent = set_urgent(true);
    const uint64_t began = process_now();
    struct error *error = NULL;
    error_free(progress->refusal);
    progress->refusal = remote_stop(&thread);
    if (!progress->refusal) {
        progress->has_stopped_any = true;
        error = judge_and_visit(progress, &thread, place);
        remote_resume(&thread);
    }
    if (process_now() - began > progress->search->pause)
        progress->search->pause = process_now() - began;
    if (is_urgent)
        set_urgent(false);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return error;
}

static bool is_worth_a_stop(const struct progress *progress, pid_t id, enum activity activity,
                            uint64_t place)
{
    const uint64_t age = process_now() - progress->began;
    if (activity == RUNS)
        return age > (map_get(&progress->has_transferred, id) ? TRANSFER_DELAY : RUNNING_DELAY);
    return map_get(&progress->unsafe_place, id) != place &&
           (activity != TRANSFERS ||
            (progress->search->image->shim.dynamic && age > TRANSFER_DELAY));
}

static struct error *try_threads(struct progress *progress, enum activity worst)
{
    struct process_threads threads = {0};
    process_list_threads(progress->search->image->pid, &threads);
    struct error *error = NULL;
    /* The last first, since the main thread is the likeliest to have work waiting. */
    for (size_t i = threads.count; i-- > 0 && !error && !progress->is_done;) {
        const pid_t id = threads.items[i];
        uint64_t place;
        enum activity activity = observe(id, &place);
        place += takes_partial(progress); /* Each place gets a second look then. */
        *map_at(&progress->has_transferred, id) |= activity == TRANSFERS;
        if (activity <= worst && is_worth_a_stop(progress, id, activity, place) &&
            sandbox_suits(progress->search->sandbox, id))
            error = try_thread(progress, id, place);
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
    return error_new(
        "no safe point came within %.0f s: its threads stayed in the allocator, the "
        "loader, a signal handler or a call that a stop would cut short; try again later",
        (double)(process_now() - progress->began) / (1000 * MILLISECOND));
}

static struct error *run_passes(struct progress *progress)
{
    struct safe_point_search *search = progress->search;
    for (enum activity worst = WAITS;; worst = worst == WAITS ? WAITS_LONGER : TRANSFERS) {
        search->is_outdated = !image_follow(search->image);
        if (search->is_outdated)
            return error_new("it has ended, or has run another program");
        if (process_now() > search->deadline)
            return give_up(progress);
        if (!progress->checker || process_now() - progress->mapped > MAP_LIFETIME) {
            stack_checker_free(progress->checker);
            progress->checker = stack_checker_new(search->image);
            progress->mapped = process_now();
        }
        if (progress->checker)
            TRY(try_threads(progress, worst));
        if (progress->is_done)
            return NULL;
        usleep(PASS_MICROSECONDS);
    }
}

struct error *safe_point_find(struct safe_point_search *search)
{
    struct progress progress = {.search = search, .began = process_now()};
    struct error *error = run_passes(&progress);
    stack_checker_free(progress.checker);
    map_free(&progress.unsafe_place);
    map_free(&progress.has_transferred);
    error_free(progress.refusal);
    return error;
}
