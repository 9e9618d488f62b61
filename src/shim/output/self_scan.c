#include "shim/output/self_scan.h"

#include "scan/profiled/profiled_scan.h"
#include "shim/base/lock.h"
#include "shim/base/private_files.h"
#include "shim/base/raw_thread.h"
#include "shim/base/run.h"
#include "shim/heap/counters.h"
#include "shim/reach/guide.h"

#include <errno.h>
#include <fcntl.h>
#include <ucontext.h>

/* musl lacks them, and a static program may have some and not others. */
#pragma weak getcontext
#pragma weak makecontext
#pragma weak swapcontext

enum { STACK_SIZE = 128 << 10 };

static struct scratch scratch = {os_map, os_unmap, .chunks = NULL};
static enum scan_cause cause = SCAN_CAUSES;
static struct scan_skip skip;

static struct work {
    struct profiled_scan job;
    struct procfs_files files; /* open only during a slice */
    ucontext_t inside, outside;
    char *stack_top;
    uint64_t deadline;
    int error; /* of opening the files */
    bool is_over;
} * work;

static bool has_contexts(void)
{
    return getcontext && makecontext && swapcontext;
}

static void yield(void *unused)
{
    (void)unused;
    lock_show_progress(&lock_dump);
    if (has_contexts() && os_now() > work->deadline)
        swapcontext(&work->inside, &work->outside);
}

static void run_scan(void)
{
    skip.failure = profiled_scan_run(&work->job);
    work->is_over = true;
}

void self_scan_begin(enum scan_cause new_cause, bool follows_signal,
                     const struct scan_result *previous)
{
    self_scan_end();
    cause = new_cause;
    skip = (struct scan_skip){run_elapsed(os_now()), cause, SCAN_SHORT_OF_MEMORY};
    char *stack = scratch_get(&scratch, STACK_SIZE);
    if (!stack || !(work = scratch_get(&scratch, sizeof *work)))
        return;
    struct profiled_scan *job = &work->job;
    job->scratch = &scratch;
    job->files = &work->files;
    job->page_size = os_page_size();
    job->guide_address = (uintptr_t)&guide;
    job->run = run.record.id;
    job->time = skip.time;
    job->expected_blocks = counters_totals.counts.live_objects;
    job->cause = cause;
    job->follows_signal = follows_signal;
    job->has_waiter = true;
    job->previous = previous;
    job->yield = yield;
    skip.failure = SCAN_UNREADABLE;
    work->stack_top = stack + STACK_SIZE;
    if (!has_contexts())
        return;
    /* libc makes this call when it changes stacks. */
    work->is_over = !OS_MAY_CALL(SYS_rt_sigprocmask, SIG_SETMASK, 0, 0, OS_SIGNAL_SET_SIZE) ||
                    getcontext(&work->inside) != 0;
    work->inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    work->inside.uc_link = &work->outside;
    makecontext(&work->inside, run_scan, 0);
}

enum scan_cause self_scan_cause(void)
{
    return cause;
}

/* Listing threads and epoll sets takes two more. */
static int check_spare_descriptors(void)
{
    int first = os_open("/", O_PATH, 0), second = os_open("/", O_PATH, 0);
    if (first >= 0)
        os_close(first);
    if (second >= 0)
        os_close(second);
    return second == -EMFILE ? EMFILE : 0;
}

static void run_whole(void *unused)
{
    (void)unused;
    run_scan();
}

/* musl has no contexts. A thread then gives the scan its stack, and it is not cut into slices. */
static void run_slice(void *unused)
{
    (void)unused;
    work->error = procfs_open_self(&work->files, os_page_size()) ?: check_spare_descriptors();
    if (!work->error && has_contexts())
        swapcontext(&work->outside, &work->inside);
    else if (!work->error && !raw_thread_run(run_whole, NULL, work->stack_top))
        work->is_over = true;
    procfs_close(&work->files);
}

bool self_scan_advance(uint64_t duration, struct self_scan_outcome *outcome)
{
    if (work && !work->is_over) {
        work->deadline = os_now() + duration;
        work->job.procfs.waiter = guide.waiter;
        work->job.procfs.waiter_has_run = cause != SCAN_AT_EXIT;
        os_with_files(run_slice, NULL);
        if (work->error == EMFILE)
            private_files_run(run_slice, NULL);
        if (!work->is_over && !work->error)
            return false;
    }
    struct scan_result *result = work && !skip.failure ? work->job.result : NULL;
    if (result) {
        result->duration = run_elapsed(os_now()) - result->time;
        result->pause = cause == SCAN_AT_EXIT ? result->duration : 0;
        result->checksum = scan_record_checksum(result);
    }
    *outcome = (struct self_scan_outcome){result, skip};
    return true;
}

void self_scan_end(void)
{
    work = NULL;
    cause = SCAN_CAUSES;
    scratch_release(&scratch);
}
