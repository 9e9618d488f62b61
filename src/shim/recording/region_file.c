#include "shim/recording/region_file.h"

#include "common/series_store.h"
#include "common/snapshot_writer.h"
#include "shim/base/critical.h"
#include "shim/base/key_index.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/heap/sites.h"
#include "shim/output/capture.h"
#include "shim/stack/stacks.h"

#include <errno.h>
#include <fcntl.h>

/* Under the dump lock. */
static struct {
    const struct measured *region;
    const char *path;
    int error;
    struct record_run run;
    struct record_totals totals;
    struct record_allocator allocator;
    struct record_site site;
    struct snapshot_source source;
    struct snapshot_moment moment;
} job;

/* Of the run's own site, only what never changes is used, so this needs no lock. */
static struct record_site *get_site(void *context, uint32_t id)
{
    (void)context;
    job.site = *sites_at(id);
    measured_fill_site(job.region, id, &job.site);
    return &job.site;
}

/* Needs the table lock. */
static void describe(void)
{
    const struct measured *region = job.region;
    job.run = run.record;
    job.run.id = key_mix(run.record.id, region->start);
    job.run.tree = job.run.forked = 0;
    job.run.records_aside = false;
    counters_copy_totals(&job.totals);
    measured_fill_totals(region, &job.totals);
    memcpy(job.allocator.name, allocator_stats.name, sizeof job.allocator.name);
    job.source = capture_source();
    job.source.run = &job.run;
    job.source.totals = &job.totals;
    job.source.allocator = &job.allocator;
    job.source.site = get_site;
    job.moment = (struct snapshot_moment){.trigger = RECORD_BY_API,
                                          .reason = "A measured region",
                                          .unix_time = run.unix_origin + region->end,
                                          .elapsed = region->end - region->start};
}

static void write_file(void *unused)
{
    static char buffer[16 << 10], temporary[PATH_MAX];
    (void)unused;
    int file = series_name_temporary(temporary, job.path, run.record.pid, job.run.id)
                   ? os_open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666)
                   : -ENAMETOOLONG;
    job.error = file < 0 ? -file : 0;
    if (job.error)
        return;
    struct emitter out = {.buffer = buffer,
                          .capacity = sizeof buffer,
                          .drain = capture_drain_to_file,
                          .context = &file};
    snapshot_writer_write(&out, &job.source, &job.moment);
    job.error = emit_flush(&out);
    os_close(file);
    job.error = job.error ?: (int)-OS_CALL(SYS_renameat, AT_FDCWD, temporary, AT_FDCWD, job.path);
    if (job.error)
        os_remove(temporary);
}

int region_file_write(const struct measured *region, const char *path)
{
    int error = EBUSY;
    bool was_busy = thread_enter();
    struct critical_section section = critical_begin(&lock_dump);
    if (section.lock)
        modules_find_program();
    if (section.lock && lock_acquire(&lock_tables)) {
        job.region = region;
        job.path = path;
        job.error = run.is_active && region->generation == run.generation ? 0 : ENODATA;
        describe();
        lock_release(&lock_tables);
        if (!job.error)
            os_with_files(write_file, NULL);
        error = job.error;
    }
    critical_end(&section);
    thread_leave(was_busy);
    return error;
}
