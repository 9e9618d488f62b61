#include "series/scanner.h"

#include <sched.h>
#include <sys/queue.h>
#include <unistd.h>

#include "inspect/profiled/site_names.h"
#include "process/live_scan.h"
#include "util/cursor.h"

#define SIGNAL_DELAY (1000 * MILLISECOND)
/* What is left of that is for the last pass and the summary. */
#define HURRY_AFTER (700 * MILLISECOND)

#define SHORTEST_MEASURING_GAP (100 * MILLISECOND)

/* Naming has a budget of its own, for the whole run, so that it never delays a scan. */
#define FREE_NAMING_TIME (200 * MILLISECOND)
#define FREE_NAMING_TIME_OF_JOB (30 * MILLISECOND)

enum { MEASURING_SHARE = 50, NAMING_SHARE = 50 };
/* How much debug information may be read: this, and as much again for each eight seconds of age. */
enum { FREE_DEBUG_BYTES = 16 << 20, DEBUG_BYTES_PER_MILLISECOND = 2 << 10 };

/* Periodic scans take one thread at most, so that the others are free for processes that wait. */
enum { LEAST_THREADS = 2, MOST_THREADS = 16 };

struct scanned {
    struct scanner *scanner;
    struct source source;
    struct procfs_files files;
    enum live_reader reader;
    uint64_t born, measuring_due; /* on the monotonic clock */
    uint64_t answering;           /* the request that the scan is for */
    bool is_ending;
    /* For the thread that scans: its processor time, and the process's state, as it set out. */
    uint64_t began;
    bool was_working;

    /* The rest needs the mutex. */
    enum { IDLE, WAITING, RUNNING } state;
    struct outside_scan request;
    uint64_t finished, spent;
    TAILQ_ENTRY(scanned) link;
};

struct scanner {
    struct doorbell *bell;
    procfs_opener *opener;
    pthread_mutex_t mutex;
    pthread_cond_t has_work, has_finished;
    TAILQ_HEAD(, scanned) waiting;
    size_t periodic_count; /* waiting or running */
    bool is_closing;
    uint64_t born; /* as its first process was */
    uint64_t naming_spent;
    VECTOR(pthread_t) threads;
};

static void finish(struct scanner *scanner, struct scanned *scanned)
{
    scanner->periodic_count -= scanned->request.cause == SCAN_PERIODIC;
    scanned->state = IDLE;
    scanned->finished = process_now();
    pthread_cond_broadcast(&scanner->has_finished);
}

/* How long the process's first thread has had a processor, if it has spent nearly all its time on
 * one or in the queue for one, as a job does. Otherwise 0. */
static uint64_t time_at_work(const struct scanned *scanned)
{
    char *text = process_file(scanned->source.process.pid, "schedstat", NULL);
    struct cursor rest = cursor_of(text ?: "");
    uint64_t running, queued;
    const bool is_known = cursor_unsigned(&rest, &running) && cursor_take_byte(&rest, ' ') &&
                          cursor_unsigned(&rest, &queued);
    free(text);
    return is_known && running + queued > (process_now() - scanned->born) / 4 * 3 ? running : 0;
}

/* A process's last scans get twice the budget, and the program's own never go without. But a job
 * that has lost nothing has no leak to describe, and would only be slowed. */
static void name_sites(void *context, struct profiled_scan *job)
{
    struct scanned *scanned = context;
    struct scanner *scanner = scanned->scanner;
    const uint64_t now = process_now(), began = process_clock(CLOCK_THREAD_CPUTIME_ID);
    const bool is_sound_job = scanned->was_working && !job->result->lost_bytes &&
                              !job->result->probably_bytes && !job->follows_signal &&
                              job->cause != SCAN_BY_REQUEST;
    const uint64_t budget = (is_sound_job ? FREE_NAMING_TIME_OF_JOB : FREE_NAMING_TIME) +
                            (now - scanner->born) / NAMING_SHARE;
    const uint64_t spent = __atomic_load_n(&scanner->naming_spent, __ATOMIC_RELAXED);
    /* A walk takes at least as long as the scan did. */
    const bool may_walk = is_sound_job ? spent + (began - scanned->began) < budget
                          : job->cause == SCAN_PERIODIC
                              ? spent < budget
                              : spent < 2 * budget || scanned->born == scanner->born;
    site_names_find(job, may_walk && !job->scan.must_hurry,
                    FREE_DEBUG_BYTES +
                        (job->cause == SCAN_BEFORE_SIGNAL
                             ? 0
                             : (now - scanned->born) / MILLISECOND * DEBUG_BYTES_PER_MILLISECOND));
    const uint64_t cost = process_clock(CLOCK_THREAD_CPUTIME_ID) - began;
    __atomic_add_fetch(&scanner->naming_spent, cost, __ATOMIC_RELAXED);
    scanned->spent -= cost;
}

static void scan(struct scanner *scanner, struct scanned *scanned)
{
    const enum scan_cause cause = scanned->request.cause;
    scanned->was_working = time_at_work(scanned) != 0;
    bool is_over = outside_scan_run(&scanned->request) != SCAN_INTERRUPTED ||
                   !__atomic_load_n(&scanned->request.must_stop, __ATOMIC_RELAXED);
    if (is_over && cause == SCAN_BY_REQUEST)
        OUTSIDE_SCAN_SET(&scanned->source, answered, scanned->answering);
    if (is_over && cause == SCAN_AT_EXIT) {
        OUTSIDE_SCAN_SET(&scanned->source, has_ended, true);
        doorbell_raise(&scanner->bell->news);
    }
}

static void *work(void *context)
{
    struct scanner *scanner = context;
    pthread_mutex_lock(&scanner->mutex);
    while (!scanner->is_closing) {
        struct scanned *scanned = TAILQ_FIRST(&scanner->waiting);
        if (!scanned) {
            pthread_cond_wait(&scanner->has_work, &scanner->mutex);
            continue;
        }
        TAILQ_REMOVE(&scanner->waiting, scanned, link);
        scanned->state = RUNNING;
        pthread_mutex_unlock(&scanner->mutex);
        scanned->began = process_clock(CLOCK_THREAD_CPUTIME_ID);
        scan(scanner, scanned);
        pthread_mutex_lock(&scanner->mutex);
        scanned->spent += process_clock(CLOCK_THREAD_CPUTIME_ID) - scanned->began;
        finish(scanner, scanned);
    }
    pthread_mutex_unlock(&scanner->mutex);
    return NULL;
}

struct scanner *scanner_new(struct doorbell *bell, procfs_opener *opener)
{
    struct scanner *scanner = memory_zeroed(1, sizeof(*scanner));
    *scanner = (struct scanner){bell, opener, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                .has_finished = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&scanner->waiting);
    cpu_set_t processors;
    int count =
        sched_getaffinity(0, sizeof(processors), &processors) == 0 ? CPU_COUNT(&processors) : 0;
    pthread_t thread;
    for (int i = 0; (i < LEAST_THREADS || (i < count && i < MOST_THREADS)) &&
                    pthread_create(&thread, NULL, work, scanner) == 0;
         i++)
        vector_push(&scanner->threads, thread);
    /* Without a thread, the processes scan themselves. */
    bell->has_left = !scanner->threads.count;
    return scanner;
}

void scanner_free(struct scanner *scanner)
{
    __atomic_store_n(&scanner->bell->has_left, true, __ATOMIC_RELAXED);
    doorbell_raise(&scanner->bell->news);
    pthread_mutex_lock(&scanner->mutex);
    scanner->is_closing = true;
    pthread_cond_broadcast(&scanner->has_work);
    pthread_mutex_unlock(&scanner->mutex);
    for (size_t i = 0; i < scanner->threads.count; i++)
        pthread_join(scanner->threads.items[i], NULL);
    vector_free(&scanner->threads);
    free(scanner);
}

struct scanned *scanner_add(const struct source *source)
{
    struct scanned *scanned = memory_zeroed(1, sizeof(*scanned));
    scanned->source = *source;
    scanned->born = scanned->finished = process_now();
    return scanned;
}

/* These two need the mutex. */
static void abandon(struct scanner *scanner, struct scanned *scanned)
{
    if (scanned->state == WAITING) {
        TAILQ_REMOVE(&scanner->waiting, scanned, link);
        finish(scanner, scanned);
    }
    __atomic_store_n(&scanned->request.must_stop, true, __ATOMIC_RELAXED);
    while (scanned->state != IDLE)
        pthread_cond_wait(&scanner->has_finished, &scanner->mutex);
}

static void start(struct scanner *scanner, struct scanned *scanned, enum scan_cause cause)
{
    abandon(scanner, scanned);
    scanned->scanner = scanner;
    scanned->request =
        (struct outside_scan){&scanned->source, &scanned->files, cause,
                              cause == SCAN_BEFORE_SIGNAL ? process_now() + HURRY_AFTER : 0,
                              .namer = {name_sites, .context = scanned}};
    scanned->state = WAITING;
    scanner->periodic_count += cause == SCAN_PERIODIC;
    TAILQ_INSERT_TAIL(&scanner->waiting, scanned, link);
    pthread_cond_signal(&scanner->has_work);
}

/* On a busy machine a job lasts longer, but has no more to spare for scans. */
static bool has_earned_scan(const struct scanned *scanned, int64_t interval)
{
    const uint64_t worked = interval < 0 && scanned->spent ? time_at_work(scanned) : 0;
    return !worked || worked >= scan_record_next_gap(interval, 0, scanned->spent);
}

/* A process that has not allocated or freed since its last scan has most likely lost nothing more.
 */
static bool is_due(const struct scanner *scanner, const struct scanned *scanned,
                   const struct live_scan *state)
{
    uint64_t gap =
        scan_record_next_gap(state->interval, scanned->finished - scanned->born, scanned->spent);
    uint64_t last_change = 0;
    return !scanner->periodic_count && process_now() - scanned->finished >= gap &&
           pread(scanned->source.file, &last_change, sizeof(last_change),
                 offsetof(struct live_header, last_change)) > 0 &&
           last_change >= state->skip.time && has_earned_scan(scanned, state->interval);
}

static bool may_read(struct scanner *scanner, struct scanned *scanned,
                     const struct live_scan *state)
{
    if (!state->guide || !scanner->threads.count)
        return false;
    if (!scanner->born)
        scanner->born = scanned->born;
    if (scanned->reader == LIVE_NOT_SEEN)
        scanned->reader = outside_scan_open(&scanned->source, scanner->opener, &scanned->files)
                              ? LIVE_TOOL_READS
                              : LIVE_TOOL_MAY_NOT_READ;
    if (state->reader != scanned->reader)
        OUTSIDE_SCAN_SET(&scanned->source, reader, scanned->reader);
    return scanned->reader == LIVE_TOOL_READS && !scanned->is_ending;
}

static void measure(struct scanned *scanned)
{
    const uint64_t began = process_clock(CLOCK_THREAD_CPUTIME_ID);
    outside_scan_measure(&scanned->source, &scanned->files);
    const uint64_t gap = (process_clock(CLOCK_THREAD_CPUTIME_ID) - began) * MEASURING_SHARE;
    scanned->measuring_due =
        process_now() + (gap > SHORTEST_MEASURING_GAP ? gap : SHORTEST_MEASURING_GAP);
}

void scanner_poll(struct scanner *scanner, struct scanned *scanned)
{
    const struct live_scan state = live_scan_state(scanned->source.file);
    if (!may_read(scanner, scanned, &state))
        return;
    if (state.wants_figures && (state.is_ending || process_now() >= scanned->measuring_due))
        measure(scanned);
    pthread_mutex_lock(&scanner->mutex);
    if (state.is_ending) {
        scanned->is_ending = true;
        start(scanner, scanned, SCAN_AT_EXIT);
    } else if (state.wanted > state.answered &&
               (scanned->state == IDLE || scanned->request.cause == SCAN_PERIODIC)) {
        scanned->answering = state.wanted;
        start(scanner, scanned, SCAN_BY_REQUEST);
    } else if (scanned->state == IDLE && is_due(scanner, scanned, &state)) {
        start(scanner, scanned, SCAN_PERIODIC);
    }
    pthread_mutex_unlock(&scanner->mutex);
}

void scanner_before_signal(struct scanner *scanner, struct scanned *scanned)
{
    OUTSIDE_SCAN_SET(&scanned->source, follows_signal, true);
    const struct live_scan state = live_scan_state(scanned->source.file);
    if (!may_read(scanner, scanned, &state) || state.is_ending)
        return;
    const uint64_t deadline = process_now() + SIGNAL_DELAY, second = 1000 * MILLISECOND;
    const struct timespec limit = {(time_t)(deadline / second), (long)(deadline % second)};
    pthread_mutex_lock(&scanner->mutex);
    start(scanner, scanned, SCAN_BEFORE_SIGNAL);
    while (scanned->state != IDLE && pthread_cond_clockwait(&scanner->has_finished, &scanner->mutex,
                                                            CLOCK_MONOTONIC, &limit) == 0)
        continue;
    pthread_mutex_unlock(&scanner->mutex);
}

void scanner_remove(struct scanner *scanner, struct scanned *scanned)
{
    if (!scanned)
        return;
    pthread_mutex_lock(&scanner->mutex);
    abandon(scanner, scanned);
    pthread_mutex_unlock(&scanner->mutex);
    if (scanned->reader == LIVE_TOOL_READS) {
        procfs_close(&scanned->files);
        OUTSIDE_SCAN_SET(&scanned->source, reader, LIVE_TOOL_MAY_NOT_READ);
    }
    free(scanned);
}
