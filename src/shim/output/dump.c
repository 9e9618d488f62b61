#include "shim/output/dump.h"

#include "common/disk/gzip.h"
#include "common/scan/doorbell.h"
#include "common/units.h"
#include "shim/base/critical.h"
#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/private_files.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/loader/modules.h"
#include "shim/output/capture.h"
#include "shim/output/live_writer.h"
#include "shim/output/series.h"
#include "shim/output/spool.h"
#include "shim/output/triggers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_unattended;

void dump_set_unattended(bool unattended)
{
    __atomic_store_n(&is_unattended, unattended, __ATOMIC_RELAXED);
}

bool dump_is_unattended(void)
{
    return __atomic_load_n(&is_unattended, __ATOMIC_RELAXED);
}

/* gperftools' words, which scripts may look for. */
static const char *explain(enum record_trigger trigger)
{
    static char text[96];
    struct record_totals totals;
    bool locked = lock_acquire(&lock_tables);
    counters_copy_totals(&totals);
    if (trigger == RECORD_BY_TIMER)
        triggers_reset_marks(&totals.counts);
    if (locked)
        lock_release(&lock_tables);

    uint64_t live = totals.counts.live_bytes >> 20, allocated = totals.counts.allocated_bytes >> 20;
    uint64_t freed = (totals.counts.allocated_bytes - totals.counts.live_bytes) >> 20;
    struct emitter out = emit_into(text, sizeof text);
    if (trigger == RECORD_BY_ALLOCATION)
        emit_format(&out, "%lu MB allocated cumulatively, ", allocated);
    if (trigger == RECORD_BY_DEALLOCATION)
        emit_format(&out, "%lu MB freed cumulatively, ", freed);
    if (trigger <= RECORD_BY_INUSE)
        emit_format(&out, "%lu MB currently in use", live);
    else if (trigger == RECORD_BY_TIMER)
        emit_format(&out, "%lu sec since the last dump",
                    (uint64_t)(triggers_timer_gap() / NANOSECONDS_PER_SECOND));
    else if (trigger == RECORD_BY_SIGNAL)
        emit_format(&out, "Signal %d", (int)run.options[OPTION_SIGNAL]);
    else if (trigger == RECORD_AT_EXIT)
        emit_format(&out, "Exiting, %lu MB in use", live);
    else
        emit_format(&out, "No reason given");
    emit_terminate(&out);
    return text;
}

struct growing_text {
    char *text;
    size_t length, capacity;
    int error;
};

/* The program's malloc is kept out of it until the locks are released. */
static int drain_to_memory(void *context, const char *text, size_t length)
{
    struct growing_text *all = context;
    if (all->length + length > all->capacity) {
        size_t capacity = 2 * (all->length + length);
        char *larger = os_map(capacity);
        if (!larger)
            return ENOMEM;
        if (all->text)
            memcpy(larger, all->text, all->length);
        os_unmap(all->text, all->capacity);
        all->text = larger;
        all->capacity = capacity;
    }
    memcpy(all->text + all->length, text, length);
    all->length += length;
    lock_show_progress(&lock_dump);
    return 0;
}

struct job {
    struct snapshot_moment moment;
    int error;
};

static int write_file(int file, void *context)
{
    struct job *job = context;
    return capture_write(&job->moment, capture_drain_to_file, &file);
}

static int write_gzipped(int file, void *context)
{
    struct job *job = context;
    static struct gzip gzip;
    static char packed[16 << 10];
    memset(&gzip, 0, sizeof gzip);
    gzip.out = (struct emitter){.buffer = packed,
                                .capacity = sizeof packed,
                                .drain = capture_drain_to_file,
                                .context = &file};
    return capture_write(&job->moment, gzip_drain, &gzip) ?: gzip_finish(&gzip);
}

static __attribute__((noinline)) int write_to_spool(struct snapshot_moment *moment)
{
    struct growing_text all = {0};
    const bool is_last = moment->trigger == RECORD_AT_EXIT || moment->trigger == RECORD_AT_EXEC;
    const int error = capture_write(moment, drain_to_memory, &all)
                          ?: series_add_to_spool(moment->number, all.text, all.length, is_last);
    os_unmap(all.text, all.capacity);
    return error;
}

static void run_job(void *context)
{
    struct job *job = context;
    run_read_title();
    capture_measure_process(&job->moment);
    job->error = series_add(&job->moment.number,
                            run.options[OPTION_COMPRESS] ? write_gzipped : write_file, job);
    if (!job->error)
        series_keep_within_limit();
    else if (series_is_shut_out(job->error))
        job->error = write_to_spool(&job->moment);
}

/* A vfork child shares our memory, but not our pid. An attached process's files are the tool's. */
static bool may_dump(void)
{
    int pid = os_pid();
    return run.is_active && !run.record.is_attached &&
           (pid == run.record.pid || pid < 0 || run.record.pid < 0);
}

static void write_snapshot(enum record_trigger trigger, const char *reason, bool on_dump_thread)
{
    static struct job job; /* the stack may be small */
    job =
        (struct job){.moment = {.trigger = trigger, .reason = reason ? reason : explain(trigger)}};
    allocator_stats_refresh(on_dump_thread);
    /* A program that knows of no other thread may close and reuse descriptors at any time. */
    if (!on_dump_thread || !private_files_run(run_job, &job))
        os_with_files(run_job, &job);
    /* Programs that leak memory often leak descriptors too, and that snapshot is the one wanted. */
    if (job.error == EMFILE)
        private_files_run(run_job, &job);

    if (job.error)
        counters_count_drop(COUNTERS_FAILED_SNAPSHOT);
    series_report(job.error, job.moment.reason);
}

void dump_snapshot(enum record_trigger trigger, const char *reason)
{
    struct critical_section section = critical_begin(&lock_dump);
    if (!section.lock)
        counters_count_drop(COUNTERS_FAILED_SNAPSHOT);
    else if (may_dump())
        write_snapshot(trigger, reason, false);
    critical_end(&section);
}

void dump_before_confinement(uid_t user)
{
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock && may_dump()) {
        /* There may be no /proc afterwards. */
        run_read_title();
        run_process_start();
        modules_find_program();
        series_open_spool(user);
    }
    critical_end(&section);
}

static void note_missing(void *unused)
{
    (void)unused;
    static struct snapshot_moment moment;
    moment = (struct snapshot_moment){
        .trigger = RECORD_AT_EXEC,
        .number = 1,
        .missing = "it changed its user or root and then ran another program, which cannot write "
                   "to the snapshots' folder; give that user a folder, or use heapsamp run"};
    write_to_spool(&moment);
}

void dump_before_exec(void)
{
    if (!spool_is_open() || !may_dump() || environment_get(DOORBELL_VARIABLE))
        return;
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock && !series_has_begun() && series_needs_spool())
        os_with_files(note_missing, NULL);
    critical_end(&section);
}

void dump_due(bool on_dump_thread)
{
    struct critical_section section = critical_begin(&lock_dump);
    enum record_trigger trigger = section.lock ? triggers_take_due(os_now()) : RECORD_NO_TRIGGER;
    if (trigger && may_dump())
        write_snapshot(trigger, NULL, on_dump_thread);
    if (trigger == RECORD_BY_TIMER)
        triggers_advance_timer(os_now());
    critical_end(&section);
}

void dump_final(void)
{
    if (!may_dump())
        return;
    lock_abandon_if_mine(&lock_tables);
    struct critical_section section = critical_begin(&lock_dump);
    /* If a signal handler interrupted this thread's own snapshot, that will never go on, and the
     * lock is ours to use. Another thread's snapshot may still go on. */
    if (!lock_is_mine(&lock_dump)) {
        log_warning("cannot write the last snapshot: another thread is stuck in an earlier one");
    } else if (run.is_active) {
        for (int i = 0; i < TRIGGERS_MOST_REQUESTS && triggers_take_request(); i++)
            write_snapshot(RECORD_BY_SIGNAL, NULL, false);
        write_snapshot(RECORD_AT_EXIT, NULL, false);

        bool tables_locked = lock_acquire(&lock_tables);
        run.is_active = false;
        live_writer_stop();
        if (tables_locked)
            lock_release(&lock_tables);
    }
    critical_end(&section);
}

static void write_to_memory(void *context)
{
    struct growing_text *all = context;
    struct snapshot_moment moment = {.trigger = RECORD_BY_API};
    capture_measure_process(&moment);
    all->error = capture_write(&moment, drain_to_memory, all);
}

char *dump_to_string(void)
{
    struct growing_text all = {0};
    bool was_busy = thread_enter();
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock && may_dump()) {
        allocator_stats_refresh(false);
        os_with_files(write_to_memory, &all);
    }
    critical_end(&section);
    char *copy = all.error ? NULL : malloc(all.length + 1);
    if (copy) {
        memcpy(copy, all.text ? all.text : "", all.length);
        copy[all.length] = '\0';
    }
    os_unmap(all.text, all.capacity);
    thread_leave(was_busy);
    return copy;
}
