#include "process/outside_scan.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heaps/footprint.h"
#include "heaps/recorded.h"
#include "process/live_scan.h"
#include "scan/profiled/profiled_scan.h"
#include "target/running/pages.h"

/* How long a process that is asked to scan itself may go without allocating. */
#define PATIENCE (5000 * MILLISECOND)

enum { POLL_MICROSECONDS = 2000 };

/* Anyone can write a live profile that names another's process. */
static bool has_mapped(const struct source *source, const struct procfs_files *files)
{
    struct scratch scratch = pages_scratch();
    struct procfs procfs;
    struct stat status;
    procfs_start(&procfs, files, &scratch, (size_t)getpagesize());
    procfs.target.methods->refresh(&procfs.target);
    bool is_mapped = false;
    for (size_t i = 0; i < procfs.target.mappings.count && !is_mapped; i++) {
        const struct target_mapping *mapping = &procfs.target.mappings.items[i];
        is_mapped = mapping->is_shared && mapping->is_writable &&
                    strstr(mapping->path, LIVE_NAME_START) && fstat(source->file, &status) == 0 &&
                    mapping->inode == status.st_ino;
    }
    scratch_release(&scratch);
    return is_mapped;
}

bool outside_scan_open(const struct source *source, procfs_opener *opener,
                       struct procfs_files *files)
{
    if (!source->process.pid || procfs_open(files, source->process.pid, opener) != 0)
        return false;
    if (has_mapped(source, files))
        return true;
    procfs_close(files);
    return false;
}

static bool write_state(int file, size_t offset, const void *bytes, size_t size)
{
    return pwrite(file, bytes, size, (off_t)(offsetof(struct live_header, scan) + offset)) ==
           (ssize_t)size;
}

void outside_scan_set(const struct source *source, size_t offset, uint64_t value)
{
    error_free(
        source_write(source, offsetof(struct live_header, scan) + offset, &value, sizeof(value)));
}

void outside_scan_measure(const struct source *source, const struct procfs_files *files)
{
    struct scratch scratch = pages_scratch();
    struct live_header header;
    struct procfs procfs;
    struct recorded_heap heap;
    struct guide guide;
    struct error *error = live_read_header(source->file, &header);
    procfs_start(&procfs, files, &scratch, (size_t)getpagesize());
    struct target *target = &procfs.target;
    if (!error && target->methods->resident_bytes &&
        target_read(target, header.scan.guide, &guide, sizeof(guide)) &&
        guide.run == source->run.id && !guide.lacks_blocks && target->methods->refresh(target)) {
        guide.python.pool_size = 0; /* They are not the allocator's. */
        recorded_heap_start(&heap, target, &guide, 0);
        const struct footprint footprint = footprint_measure(target, &heap.heap);
        const struct live_figures figures = {footprint.allocated,
                                             footprint.allocated + footprint.kept,
                                             source_elapsed(source, &header)};
        if (!target->is_gone && !scratch.has_failed)
            error = source_write(source, offsetof(struct live_header, scan.figures), &figures,
                                 sizeof(figures));
    }
    error_free(error);
    scratch_release(&scratch);
}

struct running {
    struct outside_scan *request;
    struct profiled_scan job;
};

static bool must_stop(const struct outside_scan *request)
{
    return __atomic_load_n(&request->must_stop, __ATOMIC_RELAXED);
}

static void yield(void *context)
{
    struct running *running = context;
    uint64_t hurry_at = running->request->hurry_at;
    running->job.procfs.target.is_gone |= must_stop(running->request);
    running->job.scan.must_hurry = hurry_at && process_now() > hurry_at;
}

/* Each scan builds on the one before, so tools take turns. An exiting program waits for nobody. */
static bool lock_against_other_tools(const struct outside_scan *request, int file)
{
    while (request->cause != SCAN_AT_EXIT &&
           fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
        if (must_stop(request) || source_state(request->source) != SOURCE_RUNNING)
            return false;
        usleep(POLL_MICROSECONDS);
    }
    return true;
}

static enum scan_failure publish(const struct profiled_scan *job, const struct source *source,
                                 int file, uint64_t duration)
{
    const struct live_scan state = live_scan_state(source->file);
    struct scan_result *result = job->result;
    struct stat status;
    /* A hurried scan calls every loss only probable, and would replace a better one. */
    if (!state.guide || (state.is_ending && job->cause != SCAN_AT_EXIT) ||
        (!job->scan.is_confirmed && job->previous))
        return SCAN_INTERRUPTED;
    result->duration = duration;
    result->pause = job->has_waiter ? duration : 0;
    result->checksum = scan_record_checksum(result);
    /* Whatever is published goes into everyone's snapshots. */
    if (result->content_count && !job->guide.shows_contents)
        live_scan_withhold_contents(result);
    const size_t size = scan_record_size(result);
    bool is_written = fstat(file, &status) == 0 && state.result_offset < (uint64_t)status.st_size &&
                      size <= status.st_size - state.result_offset &&
                      pwrite(file, result, size, (off_t)state.result_offset) == (ssize_t)size &&
                      write_state(file, offsetof(struct live_scan, number), &result->number,
                                  sizeof(result->number));
    return is_written ? SCAN_NO_FAILURE : SCAN_NO_ROOM;
}

static enum scan_failure scan_and_publish(struct running *running, int file)
{
    const struct source *source = running->request->source;
    struct profiled_scan *job = &running->job;
    struct live_header *header = memory_zeroed(1, sizeof(*header));
    struct error *error = live_read_header(source->file, header);
    struct scan_result *previous = error ? NULL : live_scan_read(source->file, &header->scan);
    const uint64_t began = process_now();
    job->guide_address = error ? 0 : header->scan.guide;
    job->run = source->run.id;
    job->time = source_elapsed(source, header);
    job->expected_blocks = header->totals.counts.live_objects;
    job->follows_signal = header->scan.follows_signal;
    job->shows_contents = running->request->shows_contents;
    job->previous = previous;
    struct scan_skip skip = {job->time, job->cause, profiled_scan_run(job)};
    const struct outside_namer namer = running->request->namer;
    if (!skip.failure)
        namer.name(namer.context, job);
    skip.failure = skip.failure ?: publish(job, source, file, process_now() - began);
    if (skip.failure != SCAN_INTERRUPTED)
        write_state(file, offsetof(struct live_scan, skip), &skip, sizeof(skip));
    error_free(error);
    free(previous);
    free(header);
    return skip.failure;
}

enum scan_failure outside_scan_run(struct outside_scan *request)
{
    struct scratch scratch = pages_scratch();
    struct running *running = scratch_get(&scratch, sizeof(*running));
    int file = source_reopen(request->source);
    enum scan_failure failure = !running   ? SCAN_SHORT_OF_MEMORY
                                : file < 0 ? SCAN_NO_ROOM
                                           : SCAN_INTERRUPTED;
    if (running && file >= 0 && lock_against_other_tools(request, file)) {
        struct profiled_scan *job = &running->job;
        running->request = request;
        job->scratch = &scratch;
        job->files = request->files;
        job->page_size = (size_t)getpagesize();
        job->cause = request->cause;
        job->has_waiter = request->cause == SCAN_AT_EXIT;
        job->yield = yield;
        job->owner = running;
        job->open_heap = request->namer.open_heap;
        job->heap_context = request->namer.context;
        failure = scan_and_publish(running, file);
    }
    if (file >= 0)
        close(file);
    scratch_release(&scratch);
    return failure;
}

static struct error *explain(uint32_t failure)
{
    return failure ? error_new("%s", scan_record_explain(
                                         failure < SCAN_FAILURES ? failure : SCAN_INTERRUPTED))
                   : NULL;
}

static struct error *ask(const struct source *source)
{
    const uint64_t number = live_scan_state(source->file).wanted + 1;
    OUTSIDE_SCAN_SET(source, wanted, number);
    struct live_header header;
    for (uint64_t deadline = process_now() + PATIENCE, samples = 0;; usleep(POLL_MICROSECONDS)) {
        TRY(live_read_header(source->file, &header));
        if (header.scan.answered >= number)
            return explain(header.scan.skip.failure);
        if (source_state(source) != SOURCE_RUNNING)
            return explain(SCAN_INTERRUPTED);
        if (header.sample_count != samples || header.scan.reader == LIVE_TOOL_READS)
            deadline = process_now() + PATIENCE;
        samples = header.sample_count;
        if (process_now() > deadline)
            return error_new(
                "its memory may not be read from outside, and it scans itself only while it "
                "allocates; run this as root, or start it with 'heapsamp run'");
    }
}

struct error *outside_scan_now(const struct source *source, struct outside_namer namer,
                               bool shows_contents)
{
    const struct live_scan state = live_scan_state(source->file);
    if (!state.guide && state.number)
        return error_new("it is ending, and has had its last scan");
    if (!state.guide)
        return error_new("it was started without HEAP_PROFILE_REACH=1, which 'heapsamp run' sets");
    struct procfs_files files;
    if (!outside_scan_open(source, NULL, &files))
        return source->run.is_attached ? explain(SCAN_UNREADABLE)
               : shows_contents        ? error_new("its memory may not be read from outside, which "
                                                          "--contents needs; run this as root")
                                       : ask(source);
    enum scan_failure failure = outside_scan_run(&(struct outside_scan){
        source, &files, .cause = SCAN_BY_REQUEST,
        .hurry_at = source->run.is_attached ? process_now() + 2 * PATIENCE : 0, .namer = namer,
        .shows_contents = shows_contents});
    procfs_close(&files);
    return explain(failure);
}
