#include "process/live_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/options.h"
#include "process/live_scan.h"
#include "util/intern.h"

enum {
    CHUNK_BYTES = 128 << 10,
    LARGEST_ENTRY = sizeof(struct live_entry) + sizeof(struct record_module) + PATH_MAX + 16,
    DEEPEST_STACK = 2 * OPTIONS_MAX_DEPTH,
    WIDEST_BIRTH_SHIFT = 59,
    /* A running writer finishes a site within this many tries. A preempted one needs a pause. */
    QUICK_TRIES = 50,
    MOST_PAUSES = 2000,
    PAUSE_MICROSECONDS = 500,
};

/* No real count or time comes near it, and sums of a few cannot overflow. */
#define LARGEST_NUMBER ((uint64_t)1 << 60)

struct reader {
    int file;
    struct live_copy *copy;
    struct process writer;
    int pauses_left;
    struct record_counts sums;
    uint64_t birth_shift;
};

struct site_entry {
    struct live_entry head;
    struct record_site site;
};

static struct error *read_exactly(int file, void *buffer, size_t size, uint64_t offset)
{
    ssize_t length = pread(file, buffer, size, offset);
    if (length < 0)
        return error_new("cannot read: %s", strerror(errno));
    return (size_t)length == size ? NULL : error_new("the live profile is cut short");
}

static struct error *damaged(const char *what)
{
    return error_new("the live profile is damaged: %s", what);
}

static bool are_plausible(const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] > LARGEST_NUMBER)
            return false;
    return true;
}

#define ARE_PLAUSIBLE(...)                                                                         \
    are_plausible((const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))
#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

struct error *live_read_header(int file, struct live_header *header)
{
    /* The magic is written last, so what is read after it is whole. */
    TRY(read_exactly(file, header, offsetof(struct live_header, finished), 0));
    if (header->magic != LIVE_MAGIC)
        return error_new("this is not a live profile");
    if (header->version != LIVE_VERSION)
        return error_new("the live profile has layout %" PRIu32 " and this heapsamp reads %d; use "
                         "the heapsamp that came with the program's libheapsamp.so",
                         header->version, LIVE_VERSION);
    TRY(read_exactly(file, header, offsetof(struct live_header, recent), 0));

    live_take_newer_figures(&header->allocator, &header->scan);
    struct record_run *run = &header->run;
    const struct record_totals *totals = &header->totals;
    const struct record_allocator *allocator = &header->allocator;
    if (header->used < sizeof(*header) || header->point_count > RECORD_MAX_PROGRESS_POINTS ||
        totals->birth_shift > WIDEST_BIRTH_SHIFT || run->pid <= 0 || run->parent < 0 ||
        header->unix_origin > INT64_MAX ||
        !ARE_PLAUSIBLE(header->used, header->last_number, header->clock_origin, header->last_change,
                       header->profiler_bytes, run->started, run->forked, totals->peak_bytes,
                       totals->peak_time, totals->samples, totals->interval, totals->max_interval,
                       totals->dropped_samples, totals->dropped_frees, totals->shortened_samples,
                       totals->failed_snapshots, allocator->time))
        return damaged("its header has an impossible number");
    /* These come from the allocator and the program, and a wrong one spoils nothing else. */
    if (!ARE_PLAUSIBLE(allocator->allocated, allocator->held))
        header->allocator.held = 0;
    for (size_t i = 0; i < header->point_count; i++) {
        TERMINATE(header->points[i].name);
        if (header->points[i].count > LARGEST_NUMBER)
            header->points[i].count = 0;
    }
    if (header->scan.skip.cause >= SCAN_CAUSES || header->scan.skip.failure >= SCAN_FAILURES ||
        !ARE_PLAUSIBLE(header->scan.skip.time))
        header->scan.skip = (struct scan_skip){0};
    TERMINATE(header->prefix);
    TERMINATE(header->allocator.name);
    TERMINATE(run->command);
    run->records_malloc = run->records_malloc != 0;
    run->records_mmap = run->records_mmap != 0;
    run->unhooked[sizeof(run->unhooked) - 1] = '\0';
    return NULL;
}

static struct error *add_module(struct live_copy *copy, const char *body, size_t size)
{
    struct live_copy_module module;
    struct record_module *record = &module.record;
    if (size <= sizeof(*record) || !memchr(body + sizeof(*record), 0, size - sizeof(*record)))
        return damaged("a module has no path");
    memcpy(record, body, sizeof(*record));
    if (copy->modules.count + 1 >= RECORD_MAX_MODULES || record->is_main > 1 ||
        record->build_id_size > sizeof(record->build_id))
        return damaged("a module is malformed");
    module.path = intern(body + sizeof(*record));
    vector_push(&copy->modules, module);
    return NULL;
}

static struct error *add_node(struct live_copy *copy, const char *body)
{
    struct live_copy_node node;
    memcpy(&node.record, body, sizeof(node.record));
    uint64_t script_id = node.record.address ^ RECORD_SCRIPT_FRAME;
    if (node.record.parent > copy->nodes.count || node.record.module > copy->modules.count ||
        (node.record.address & RECORD_SCRIPT_FRAME && script_id - 1 >= copy->script_frames.count))
        return damaged("a frame refers to something that does not precede it");
    node.depth = node.record.parent ? copy->nodes.items[node.record.parent - 1].depth + 1 : 1;
    if (node.depth > DEEPEST_STACK)
        return damaged("a stack is too deep");
    vector_push(&copy->nodes, node);
    return NULL;
}

static struct error *add_script_frame(struct live_copy *copy, const char *body)
{
    struct record_script_frame frame;
    memcpy(&frame, body, sizeof(frame));
    if (frame.function - 1 >= copy->script_texts.count ||
        frame.file - 1 >= copy->script_texts.count)
        return damaged("a script's frame has no name");
    vector_push(&copy->script_frames, frame);
    return NULL;
}

static bool wait_for_writer(struct reader *reader)
{
    if (reader->pauses_left > 0 && reader->writer.pid &&
        (!process_refresh(&reader->writer) || reader->writer.is_stopped))
        reader->pauses_left = 0;
    if (reader->pauses_left == 0)
        return false;
    reader->pauses_left--;
    usleep(PAUSE_MICROSECONDS);
    return true;
}

/* Each word of a half-written site is from before or after one sample, so it is nearly right. */
static void mend(struct record_site *site)
{
    struct record_counts *counts = &site->counts;
    if (counts->live_bytes && !counts->live_objects)
        counts->live_objects = 1;
    if (counts->live_objects > counts->allocated_objects)
        counts->live_objects = counts->allocated_objects;
    if (counts->live_bytes > counts->allocated_bytes)
        counts->live_bytes = counts->allocated_bytes;
    if (!counts->allocated_objects)
        *counts = (struct record_counts){0};

    uint64_t left = counts->live_bytes;
    size_t newest = 0;
    for (size_t i = 0; i < RECORD_BIRTH_BUCKETS; i++) {
        newest = site->births[i] ? i : newest;
        site->births[i] = site->births[i] < left ? site->births[i] : left;
        left -= site->births[i];
    }
    site->births[newest] += left;
}

static struct error *add_site(struct reader *reader, const char *bytes, uint64_t offset)
{
    struct live_copy *copy = reader->copy;
    struct site_entry entry;
    struct record_site *site = &entry.site;
    memcpy(&entry, bytes, sizeof(entry));
    for (int tries = 1; entry.head.checksum != live_checksum(site) && reader->pauses_left; tries++)
        if (tries % QUICK_TRIES || wait_for_writer(reader))
            TRY(read_exactly(reader->file, &entry, sizeof(entry), offset));

    if (site->node > copy->nodes.count || site->thread > copy->thread_names.count ||
        site->kind > RECORD_ASIDE || site->cut > RECORD_CUT_UNWIND ||
        site->birth_shift > WIDEST_BIRTH_SHIFT)
        return damaged("a site is malformed");
    mend(site);
    const struct record_counts *counts = &site->counts;
    struct record_counts *sums =
        site->kind == RECORD_ASIDE ? &(struct record_counts){0} : &reader->sums;
    sums->live_objects += counts->live_objects;
    sums->live_bytes += counts->live_bytes;
    sums->allocated_objects += counts->allocated_objects;
    sums->allocated_bytes += counts->allocated_bytes;
    if (!are_plausible(site->lifetimes, RECORD_LIFETIME_BUCKETS) ||
        !ARE_PLAUSIBLE(counts->allocated_objects, counts->allocated_bytes, site->peak_bytes,
                       site->smallest, site->largest, sums->allocated_objects,
                       sums->allocated_bytes))
        return damaged("a site has an impossible number");
    if (site->birth_shift > reader->birth_shift)
        reader->birth_shift = site->birth_shift;
    vector_push(&copy->sites, *site);
    return NULL;
}

static struct error *add_entry(struct reader *reader, const struct live_entry *head,
                               const char *bytes, uint64_t offset)
{
    struct live_copy *copy = reader->copy;
    const char *body = bytes + sizeof(*head);
    size_t size = head->size - sizeof(*head);
    if (head->type == LIVE_MODULE)
        return add_module(copy, body, size);
    if (head->type == LIVE_NODE && size >= sizeof(struct record_node))
        return add_node(copy, body);
    if (head->type == LIVE_SITE && size >= sizeof(struct record_site))
        return add_site(reader, bytes, offset);
    if (head->type == LIVE_SCRIPT_FRAME && size >= sizeof(struct record_script_frame))
        return add_script_frame(copy, body);
    if (head->type == LIVE_SCRIPT_TEXT) {
        vector_push(&copy->script_texts, intern_bytes(body, strnlen(body, size)));
        return NULL;
    }
    if (head->type != LIVE_THREAD_NAME || size < RECORD_THREAD_NAME_SIZE ||
        copy->thread_names.count >= RECORD_MAX_THREAD_NAMES)
        return damaged("an entry is of no known kind");
    vector_push(&copy->thread_names, intern_bytes(body, RECORD_THREAD_NAME_SIZE - 1));
    return NULL;
}

static struct error *read_entries(struct reader *reader, char *chunk)
{
    uint64_t used = reader->copy->header->used, chunk_start = 0, chunk_end = 0;
    for (uint64_t offset = sizeof(struct live_header); offset < used;) {
        if (offset + LARGEST_ENTRY > chunk_end && chunk_end < used) {
            chunk_start = offset;
            chunk_end = used - offset < CHUNK_BYTES ? used : offset + CHUNK_BYTES;
            TRY(read_exactly(reader->file, chunk, chunk_end - chunk_start, chunk_start));
        }
        const char *bytes = chunk + (offset - chunk_start);
        struct live_entry head = {0};
        if (chunk_end - offset >= sizeof(head))
            memcpy(&head, bytes, sizeof(head));
        if (head.size < sizeof(head) || head.size % LIVE_ALIGNMENT || head.size > LARGEST_ENTRY ||
            head.size > chunk_end - offset)
            return damaged("an entry has an impossible size");
        TRY(add_entry(reader, &head, bytes, offset));
        offset += head.size;
    }
    return NULL;
}

static void settle_totals(const struct reader *reader)
{
    struct live_header *header = reader->copy->header;
    struct record_totals *totals = &header->totals;
    if (header->incomplete) {
        double all = totals->counts.allocated_bytes, seen = reader->sums.allocated_bytes;
        uint64_t missing = all > seen ? (all - seen) / all * totals->samples : 0;
        totals->dropped_samples += missing ?: 1;
    }
    totals->counts = reader->sums;
    if (totals->birth_shift < reader->birth_shift)
        totals->birth_shift = reader->birth_shift;
    /* The header is newer than the sites, so its peak may include blocks that they lack. */
    if (!totals->dropped_samples && totals->peak_bytes > totals->counts.allocated_bytes)
        totals->peak_bytes = totals->counts.allocated_bytes;
    if (totals->peak_bytes < totals->counts.live_bytes) {
        totals->peak_bytes = totals->counts.live_bytes;
        totals->peak_time = header->last_change;
    }
}

struct error *live_copy_read(int file, const struct process *writer, struct live_copy *copy)
{
    *copy = (struct live_copy){.header = memory_zeroed(1, sizeof(*copy->header))};
    struct reader reader = {.file = file, .copy = copy};
    if (writer) {
        reader.writer = *writer;
        reader.pauses_left = MOST_PAUSES;
    }
    char *chunk = memory_resize(NULL, CHUNK_BYTES, 1);
    struct error *error = live_read_header(file, copy->header);
    /* Before the sites, so that it knows of no block that they do not. */
    copy->scan = error ? NULL : live_scan_read(file, &copy->header->scan);
    error = error ?: read_entries(&reader, chunk);
    free(chunk);
    /* Again, so that the peak, the clock and the loaded modules are no older than any site. */
    error = error ?: live_read_header(file, copy->header);
    if (error) {
        live_copy_free(copy);
        return error;
    }
    settle_totals(&reader);
    return NULL;
}

void live_copy_free(struct live_copy *copy)
{
    free(copy->header);
    free(copy->scan);
    copy->header = NULL;
    copy->scan = NULL;
    vector_free(&copy->modules);
    vector_free(&copy->thread_names);
    vector_free(&copy->script_texts);
    vector_free(&copy->script_frames);
    vector_free(&copy->nodes);
    vector_free(&copy->sites);
}

static uint64_t read_sample_count(int file)
{
    uint64_t count;
    ssize_t length = pread(file, &count, sizeof(count), offsetof(struct live_header, sample_count));
    return length == sizeof(count) && count <= LARGEST_NUMBER ? count : 0;
}

void live_read_samples(int file, uint64_t *next, struct live_copy_samples *samples)
{
    uint64_t end = read_sample_count(file);
    if (end <= *next)
        return;
    const size_t size = LIVE_RECENT_SAMPLES * sizeof(struct live_sample);
    struct live_sample *ring = memory_resize(NULL, size, 1);
    if (pread(file, ring, size, offsetof(struct live_header, recent)) == (ssize_t)size) {
        /* The writer may be filling the slot of the sample after the last that it has counted. */
        uint64_t reach = read_sample_count(file);
        reach = (reach > end ? reach : end) + 1;
        uint64_t first = reach > *next + LIVE_RECENT_SAMPLES ? reach - LIVE_RECENT_SAMPLES : *next;
        for (uint64_t number = first; number < end; number++) {
            struct live_sample sample = ring[number % LIVE_RECENT_SAMPLES];
            /* A first reading does not stand for the whole past. */
            double bytes = sample.bytes * (*next ? (double)(end - *next) / (end - first) : 1);
            sample.bytes = bytes < (double)LARGEST_NUMBER ? (uint64_t)bytes : LARGEST_NUMBER;
            vector_push(samples, sample);
        }
        *next = first < end ? end : *next;
    }
    free(ring);
}
