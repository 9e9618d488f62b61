#include "shim/recording/lifecycle.h"

#include "shim/base/environment.h"
#include "shim/base/key_index.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/heap/progress.h"
#include "shim/heap/sample_interval.h"
#include "shim/heap/sampler.h"
#include "shim/heap/sites.h"
#include "shim/loader/coverage.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/output/activity.h"
#include "shim/output/dump.h"
#include "shim/output/dump_thread.h"
#include "shim/output/live_file.h"
#include "shim/output/live_writer.h"
#include "shim/output/scan.h"
#include "shim/output/series.h"
#include "shim/output/triggers.h"
#include "shim/python/python.h"
#include "shim/reach/tracking.h"
#include "shim/recording/recorder.h"
#include "shim/recording/time_session.h"
#include "shim/recording/unjoined.h"

#include <errno.h>
#include <sys/mman.h>

int __cxa_atexit(void (*handler)(void *), void *argument, void *library);
int __cxa_at_quick_exit(void (*handler)(void *), void *library);

static uint32_t first_word = LIFECYCLE_READY;
uint32_t *lifecycle_word = &first_word;

/* A wrapper such as env or a shell holds less at its exec, and has nothing worth a snapshot. */
enum { LEAST_GROWTH_AT_EXEC = 256 << 10 };

static bool is_root, has_no_files;
static uint64_t live_bytes_at_start; /* or at the last exec, if that failed */
static bool has_tried_exec;

static void publish_mode(void)
{
    uint32_t mode = LIFECYCLE_READY;
    if (run.is_active)
        mode |= (run.record.records_malloc ? LIFECYCLE_MALLOC : 0) |
                (run.record.records_mmap || run.record.records_aside ? LIFECYCLE_MMAP : 0);
    __atomic_store_n(lifecycle_word, mode, __ATOMIC_RELEASE);
}

static void watch_for_forks(void)
{
    uint32_t *page = lifecycle_word == &first_word ? os_map(os_page_size()) : NULL;
    if (page) {
        *page = LIFECYCLE_READY;
        OS_CALL(SYS_madvise, page, os_page_size(), MADV_WIPEONFORK);
        __atomic_store_n(&lifecycle_word, page, __ATOMIC_RELEASE);
    }
}

static const char *preemptor_name(void)
{
    return next.preemptor.name[0] ? next.preemptor.name : "the program";
}

/* What a new run and a forked child have in common. Needs the table lock. */
static void begin_series(bool is_forked)
{
    live_bytes_at_start = counters_totals.counts.live_bytes;
    has_tried_exec = false;
    run.record.forked = is_forked ? run_elapsed(os_now()) : 0;
    sampler_seed(run.options[OPTION_SEED] ? (uint64_t)run.options[OPTION_SEED] : run.record.id);
    triggers_start(&counters_totals.counts, os_now());
    if (run.options[OPTION_LIVE])
        live_writer_start(series_prefix(), is_forked);
    scan_reset(is_forked);
    scan_announce();
}

/* The part of starting that needs nothing of libc's. The options have been read. */
static void begin_recording(const struct environment_lineage *lineage)
{
    log_show_progress(run.options[OPTION_VERBOSE] >= 0 && !lineage->is_redirected);
    if (lineage->is_redirected)
        coverage_keep_quiet();
    emit_string(run.record.unhooked, sizeof run.record.unhooked, "%s",
                coverage_check(run.options[OPTION_MMAP], run.options[OPTION_ONLY_MMAP]));
    seccomp_has_inherited_filter();
    watch_for_forks();
    activity_start();
    /* Huge pages would make 2 MiB resident for a single bit. */
    uintptr_t page_mask = os_page_size() - 1;
    OS_CALL(SYS_madvise, ((uintptr_t)blocks_filter + page_mask) & ~page_mask,
            sizeof blocks_filter - page_mask - 1, MADV_NOHUGEPAGE);
    run_describe(unwind_set_depth((unsigned)run.options[OPTION_DEPTH]));
    /* Numbering goes on across Stop and Start, and so does the tree. */
    static uint64_t first_run;
    first_run = first_run ?: run.record.id;
    run.record.tree = lineage->tree ?: key_mix_text(first_run, lineage->prefix);
    run.root_started = lineage->is_child ? lineage->root_started : UINT64_MAX;
    if (lineage->is_child)
        series_open_child(lineage->prefix);
    else if (!has_no_files)
        series_open(lineage->prefix, run.options[OPTION_USE_PID] || lineage->needs_pid);

    if (!lock_acquire(&lock_tables))
        return;
    recorder_reset();
    progress_reset();
    allocator_stats_start();
    run.is_searching = sample_interval.is_searching = tracking_is_on || run.record.is_attached;
    sample_interval_start((uint64_t)run.options[OPTION_SAMPLE_INTERVAL], os_now());
    counters_set_interval(sample_interval_current());
    begin_series(false);
    run.is_active = true;
    lock_release(&lock_tables);
    publish_mode();
}

/* The part that may allocate, or take the loader's lock. Call it with no lock held. */
static void finish_starting(void)
{
    if (run.options[OPTION_UNWINDER] && !(run.record.libunwind = unwind_use_libunwind()))
        log_warning("cannot load libunwind.so.8; using the built-in unwinder");
    python_set_active(true);
    dump_thread_start();
    /* Last, because a script may send the signal as soon as it reads this. */
    log_progress("Starting tracking the heap");
}

void lifecycle_start_from_environment(void)
{
    const char *prefix = environment_get(options_table[OPTION_PREFIX].variable);
    if (!prefix || !*prefix)
        return;
    log_remember_stderr();
    struct environment_lineage lineage = environment_find_lineage(OPTION_PREFIX);
    environment_read_options(!lineage.is_child);
    is_root = !lineage.is_child;
    if (elf_object_symbol(&next.preemptor, "HeapProfilerStart"))
        log_warning("%s has a heap profiler of its own, so heapsamp stays off", preemptor_name());
    else if (is_root || run.options[OPTION_CHILDREN])
        begin_recording(&lineage);
}

static void adopt_child(void)
{
    thread_self.id = 0;
    lock_reset_after_fork(&lock_dump);
    recorder_reset_after_fork();
    live_writer_forget();
    dump_thread_forget();
    allocator_stats_reset_after_fork();
    if (run.root_started == UINT64_MAX)
        run.root_started = run.record.started;
    run_identify();
    series_open_child(NULL);
    run.is_active = run.is_active && run.options[OPTION_CHILDREN];
    if (lock_acquire(&lock_tables)) {
        if (!lock_is_mine(&lock_dump))
            sites_thaw(true);
        if (run.is_active)
            begin_series(true);
        lock_release(&lock_tables);
    }
    publish_mode();
}

uint32_t lifecycle_catch_up(void)
{
    if (__atomic_exchange_n(lifecycle_word, LIFECYCLE_READY, __ATOMIC_ACQ_REL) == 0) {
        bool was_busy = thread_enter();
        int saved = errno;
        adopt_child();
        errno = saved;
        thread_leave(was_busy);
    }
    return __atomic_load_n(lifecycle_word, __ATOMIC_ACQUIRE);
}

static void after_fork_in_child(void)
{
    if (run.generation && run.record.pid != os_pid()) /* the kernel may not have wiped the page */
        *lifecycle_word = 0;
    lifecycle_mode();
    time_session_after_fork();
    /* Only libc's allocator is sure to be unlocked by now. */
    if (!next.allocator_end && !next.preemptor.name)
        lifecycle_after_fork();
}

void lifecycle_after_fork(void)
{
    if (!run.generation)
        return;
    allocator_stats_set_forbidden(false);
    dump_thread_start();
}

/* The tool has the file open, and makes the last snapshot of it. */
static void leave_end_to_tool(void)
{
    lock_abandon_if_mine(&lock_tables);
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        if (live_writer_is_usable(run_elapsed(os_now())))
            live_file->finished = 1;
        run.is_active = false;
        live_writer_stop();
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
}

void lifecycle_exit(void)
{
    time_session_stop();
    if (!lifecycle_has_files())
        return;
    int saved = errno;
    if (is_root && os_pid() == run.record.pid)
        dump_thread_check_signal();
    if (os_pid() == run.record.pid) { /* and not a vfork child */
        unjoined_flush();
        activity_finish();
    }
    if (run.record.is_attached && os_pid() == run.record.pid)
        leave_end_to_tool();
    scan_at_exit();
    dump_final();
    publish_mode();
    errno = saved;
}

/* daemon's parent ends inside libc, where no hook sees it, and while the allocator may be locked.
 */
static void after_fork_in_parent(void)
{
    if (!thread_self.is_becoming_daemon)
        return;
    allocator_stats_set_forbidden(true);
    lifecycle_exit();
}

static void at_exit(void *unused)
{
    (void)unused;
    lifecycle_exit();
}

/* Exit handlers run last to first. libc registers the one that runs all destructors after the
 * libraries' constructors, so ours runs after every destructor. It names no library, or that
 * library's destructors would run it early. */
void lifecycle_construct(void)
{
    bool was_busy = thread_enter();
    int saved = errno;
    __cxa_atexit(at_exit, NULL, NULL);
    __cxa_at_quick_exit(at_exit, NULL);
    pthread_atfork(scan_before_fork, after_fork_in_parent, after_fork_in_child);
    if (is_root)
        environment_mark_root(OPTION_PREFIX);
    if (run.is_active) {
        dump_thread_handle_signal();
        finish_starting();
    }
    errno = saved;
    thread_leave(was_busy);
}

static void turn_off_output(void)
{
    static const enum option_id OUTPUTS[] = {OPTION_ALLOCATION_INTERVAL,
                                             OPTION_DEALLOCATION_INTERVAL,
                                             OPTION_INUSE_INTERVAL,
                                             OPTION_TIME_INTERVAL,
                                             OPTION_SIGNAL,
                                             OPTION_LIVE,
                                             OPTION_SCAN_INTERVAL};
    for (size_t i = 0; i < sizeof OUTPUTS / sizeof *OUTPUTS; i++)
        run.options[OUTPUTS[i]] = 0;
    run.options[OPTION_VERBOSE] = -1;
}

bool lifecycle_has_files(void)
{
    return lifecycle_mode() != LIFECYCLE_READY && !has_no_files;
}

void lifecycle_start(const char *prefix)
{
    if (prefix && has_no_files)
        lifecycle_stop();
    bool was_busy = thread_enter(), is_new = false;
    int saved = errno;
    if (lock_acquire(&lock_dump)) {
        is_new = !run.is_active;
        if (is_new) {
            log_remember_stderr();
            environment_read_options(!run.generation);
            has_no_files = !prefix;
            if (has_no_files)
                turn_off_output();
            dump_thread_handle_signal();
            begin_recording(&(struct environment_lineage){.prefix = prefix ?: ""});
        }
        lock_release(&lock_dump);
    }
    if (is_new)
        finish_starting();
    errno = saved;
    thread_leave(was_busy);
}

void lifecycle_stop(void)
{
    dump_thread_stop();
    scan_cancel();
    bool was_busy = thread_enter();
    python_set_active(false);
    if (lock_acquire(&lock_dump)) {
        if (run.is_active && lock_acquire(&lock_tables)) {
            run.is_active = false;
            publish_mode();
            live_writer_stop();
            recorder_reset();
            lock_release(&lock_tables);
        }
        lock_release(&lock_dump);
    }
    thread_leave(was_busy);
}

void lifecycle_detach(void)
{
    if (!lock_acquire(&lock_tables))
        return;
    if (!live_writer_is_on)
        live_file_unmap();
    for (uint32_t id = modules_count(); id > 0; id--)
        if (!modules_at(id)->record.is_main && !modules_at(id)->is_python)
            modules_unloaded(id);
    lock_release(&lock_tables);
}

/* A search along PATH tries many times, and gets one snapshot. */
static void snapshot_before_exec(void)
{
    uint64_t live_bytes = recorder_live_bytes();
    if (live_bytes < live_bytes_at_start + LEAST_GROWTH_AT_EXEC &&
        (has_tried_exec || !series_has_begun()))
        return;
    live_bytes_at_start = live_bytes;
    has_tried_exec = true;
    dump_snapshot(RECORD_AT_EXEC, "Replaced by exec");
}

bool lifecycle_before_exec(void)
{
    time_session_before_exec();
    if (!lifecycle_has_files() || os_pid() != run.record.pid)
        return false;
    snapshot_before_exec();
    if (!run.options[OPTION_LIVE])
        return false;
    bool was_busy = thread_enter(), was_on = live_writer_is_on, locked = lock_acquire(&lock_tables);
    live_writer_note_exec();
    live_writer_stop();
    if (locked)
        lock_release(&lock_tables);
    thread_leave(was_busy);
    return was_on;
}

void lifecycle_exec_failed(void)
{
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables)) {
        if (run.is_active && !live_writer_is_on)
            live_writer_start(series_prefix(), false);
        scan_announce();
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
}
