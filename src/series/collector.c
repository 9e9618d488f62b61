#include "series/collector.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "series/leftovers.h"
#include "util/intern.h"

#define SHORTEST_POLL_GAP (5 * MILLISECOND)
#define LONGEST_POLL_GAP (100 * MILLISECOND)
/* How long descendants get to end after the program has. */
#define GRACE (300 * MILLISECOND)

enum { TIME_SHARE = 10 }; /* Snapshots take at most 1/TIME_SHARE of a processor. */

struct collector {
    struct process_tree tree;
    uint64_t began;
    const char *ending; /* Set once the program has ended. */
    uint64_t ended;
    pid_t daemon;
    struct scanner *scanner; /* NULL for an attached process, and after the end. */
};

struct collector *collector_new(const struct collector_plan *plan)
{
    struct collector *collector = memory_zeroed(1, sizeof(*collector));
    /* Each process takes two descriptors. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    struct process self;
    process_read(plan->wrapper ?: getpid(), &self);
    *collector = (struct collector){{.plan = *plan, .program_started = self.started},
                                    .began = process_now()};
    if (plan->bell)
        collector->scanner = scanner_new(plan->bell, plan->opener);
    return collector;
}

static void stop_scanning(struct collector *collector)
{
    for (size_t i = 0; i < collector->tree.members.count; i++) {
        scanner_remove(collector->scanner, collector->tree.members.items[i].scanned);
        collector->tree.members.items[i].scanned = NULL;
    }
    if (collector->scanner)
        scanner_free(collector->scanner);
    collector->scanner = NULL;
}

static struct collected_run *open_member(const struct collector *collector, size_t index)
{
    return &collector->tree.members.items[collector->tree.open.items[index]];
}

static void close_member(struct collected_run *member)
{
    source_close(&member->source);
    if (member->handle >= 0)
        close(member->handle);
    member->handle = -1;
}

void collector_free(struct collector *collector)
{
    stop_scanning(collector);
    for (size_t i = 0; i < collector->tree.members.count; i++) {
        close_member(&collector->tree.members.items[i]);
        vector_free(&collector->tree.members.items[i].writer.kept);
    }
    missing_free(&collector->tree.missing);
    vector_free(&collector->tree.members);
    vector_free(&collector->tree.open);
    map_free(&collector->tree.member_of_run);
    map_free(&collector->tree.member_of_pid);
    free(collector);
}

const struct collected_run *collector_run(const struct collector *collector, size_t index)
{
    return index < collector->tree.members.count ? &collector->tree.members.items[index] : NULL;
}

const struct missing *collector_missing(const struct collector *collector)
{
    return &collector->tree.missing;
}

static void warn_once(struct collected_run *member, struct error *error)
{
    if (error && !member->has_warned)
        error_warn("%s", error_message(error));
    member->has_warned |= error != NULL;
    error_free(error);
}

size_t collector_add_attached(struct collector *collector, const struct source *source,
                              const char *prefix)
{
    process_tree_add(&collector->tree, source, intern(prefix));
    return collector->tree.members.count - 1;
}

void collector_add_missing(struct collector *collector, const struct process *process,
                           const char *reason)
{
    vector_push(
        &collector->tree.missing.list,
        {.process = *process, .command = process_title(process->pid), .reason = intern(reason)});
}

static void add_snapshot(struct collected_run *member, struct source_request request)
{
    uint64_t number;
    /* The title is remembered for the snapshot after its death. */
    const char *title = process_title(member->source.process.pid);
    if (*title && source_state(&member->source) == SOURCE_RUNNING)
        snprintf(member->source.run.command, sizeof(member->source.run.command), "%s", title);
    warn_once(member, series_file_add(&member->writer, &member->source, request, &number));
}

void collector_take(struct collector *collector, size_t index, struct source_request request)
{
    struct collected_run *member = &collector->tree.members.items[index];
    if (member->source.path && source_state(&member->source) == SOURCE_RUNNING)
        add_snapshot(member, request);
}

static void take_snapshot(const struct collector *collector, struct collected_run *member)
{
    uint64_t cost = process_clock(CLOCK_THREAD_CPUTIME_ID);
    struct source_request request = {.reason = member->source.run.is_attached
                                                   ? "Gathered by heapsamp attach"
                                                   : "Gathered by heapsamp run"};
    add_snapshot(member, request);
    cost = process_clock(CLOCK_THREAD_CPUTIME_ID) - cost;

    uint64_t gap = (process_now() - member->first_seen) / collector->tree.plan.snapshots;
    uint64_t affordable = cost * TIME_SHARE * collector->tree.open.count;
    gap = gap > affordable ? gap : affordable;
    member->due = process_now() +
                  (gap > COLLECTOR_SHORTEST_SNAPSHOT_GAP ? gap : COLLECTOR_SHORTEST_SNAPSHOT_GAP);
}

static const char *ending_of(const struct collected_run *member)
{
    const int status = process_wait_status(&member->source.process, member->handle);
    return status < 0 ? NULL : process_describe_ending(status);
}

static void recover(const struct collector *collector, struct collected_run *member,
                    bool is_program)
{
    struct source_request request = {.death = member->last_seen};
    /* An attached shim does not see an exec. */
    member->has_exec =
        member->source.run.is_attached && process_runs_program(&member->source.process);
    if (member->has_exec)
        request =
            (struct source_request){"Replaced by exec", RECORD_AT_EXEC, .death = request.death};
    else if (is_program)
        request = (struct source_request){.reason = collector->ending, .death = collector->ended};
    else if ((member->ending = ending_of(member)))
        request.reason = intern_format("The process %s", member->ending);
    member->has_died = true;
    struct error *error =
        series_file_add(&member->writer, &member->source, request, &member->final_number);
    if (error)
        error_warn("%s; to try again, run: heapsamp dump %s", error_message(error),
                   member->source.path);
    else
        source_remove(&member->source);
    error_free(error);
}

/* Returns whether the member's run goes on. */
static bool poll_member(const struct collector *collector, struct collected_run *member)
{
    uint64_t checked = process_now();
    enum source_state state = source_state(&member->source);
    bool is_program = member->source.run.pid == collector->tree.plan.program;
    if (state == SOURCE_RUNNING) {
        if (collector->tree.plan.snapshots && checked >= member->due)
            take_snapshot(collector, member);
        /* Its death, should that be next, must not be dated before this snapshot. */
        member->last_seen = process_now();
        return true;
    }
    scanner_remove(collector->scanner, member->scanned);
    member->scanned = NULL;
    if (state == SOURCE_DIED && is_program && !collector->ending)
        return true;
    if (state == SOURCE_DIED) {
        recover(collector, member, is_program);
    } else {
        warn_once(member, series_file_catch_up(&member->writer, &member->source));
        /* A process that has changed its user cannot remove its live profile. */
        struct live_header header;
        const bool has_finished =
            error_is_none(live_read_header(member->source.file, &header)) && header.finished;
        member->has_exited = has_finished && header.run.is_attached;
        if (member->has_exited)
            add_snapshot(member,
                         (struct source_request){"Exited", RECORD_AT_EXIT, .death = checked});
        if (has_finished)
            source_remove(&member->source);
    }
    close_member(member);
    return false;
}

/* A process may be waiting for this, so it comes before the snapshots. */
static void answer_bell(struct collector *collector)
{
    struct doorbell *bell = collector->tree.plan.bell;
    const uint32_t rings = bell ? __atomic_load_n(&bell->rings, __ATOMIC_ACQUIRE) : 0;
    process_tree_find_new(&collector->tree);
    if (!bell || !collector->scanner)
        return;
    for (size_t i = 0; i < collector->tree.open.count; i++) {
        struct collected_run *member = open_member(collector, i);
        member->scanned = member->scanned ?: scanner_add(&member->source);
        scanner_poll(collector->scanner, member->scanned);
    }
    if (__atomic_exchange_n(&bell->heard, rings, __ATOMIC_RELEASE) != rings)
        doorbell_raise(&bell->news);
}

uint64_t collector_step(struct collector *collector)
{
    answer_bell(collector);
    uint64_t gap = (process_now() - collector->began) / 10;
    gap = gap < SHORTEST_POLL_GAP  ? SHORTEST_POLL_GAP
          : gap > LONGEST_POLL_GAP ? LONGEST_POLL_GAP
                                   : gap;
    uint64_t due = process_now() + gap;
    size_t count = 0;
    for (size_t i = 0; i < collector->tree.open.count; i++) {
        struct collected_run *member = open_member(collector, i);
        if (!poll_member(collector, member))
            continue;
        collector->tree.open.items[count++] = collector->tree.open.items[i];
        if (collector->tree.plan.snapshots && member->due > member->last_seen && member->due < due)
            due = member->due;
    }
    collector->tree.open.count = count;
    uint64_t time = process_now();
    return due > time + MILLISECOND ? due - time : MILLISECOND;
}

void collector_before_signal(void *context)
{
    struct collector *collector = context;
    answer_bell(collector);
    const struct collected_run *member =
        process_tree_latest(&collector->tree, collector->daemon ?: collector->tree.plan.program);
    if (member && member->scanned)
        scanner_before_signal(collector->scanner, member->scanned);
}

pid_t collector_find_daemon(struct collector *collector, bool takes_any)
{
    if (collector->daemon &&
        (collector->daemon = process_tree_oldest_daemon(&collector->tree, takes_any)))
        return collector->daemon;
    /* A parent may exit before its child has published a profile, or has left the session. */
    for (const uint64_t deadline = process_now() + GRACE;; usleep(SHORTEST_POLL_GAP / 1000)) {
        collector->tree.missing.due = 0;
        collector_step(collector);
        collector->daemon = process_tree_oldest_daemon(&collector->tree, takes_any);
        if (collector->daemon || process_now() > deadline ||
            !missing_sees_running(&collector->tree.missing))
            return collector->daemon;
    }
}

void collector_finish(struct collector *collector, const char *reason)
{
    collector->ending = reason;
    collector->ended = process_now();
    /* A signal to the whole group ends its members at about the same time. */
    for (collector_step(collector);
         collector->tree.open.count && process_now() < collector->ended + GRACE;
         collector_step(collector))
        usleep(SHORTEST_POLL_GAP / 1000);
    for (size_t i = 0; i < collector->tree.open.count; i++)
        open_member(collector, i)->due = 0;
    if (collector->tree.open.count)
        collector_step(collector);
    stop_scanning(collector);
    if (collector->tree.plan.wrapper)
        leftovers_unpack_spool(collector->tree.plan.prefix, !collector->tree.open.count);
    process_tree_add_brief_missing(&collector->tree);
    missing_write(&collector->tree.missing, collector->tree.plan.prefix);
}

void collector_list_series(const struct collector *collector, struct collected_series_list *list)
{
    process_tree_list_series(&collector->tree, list);
}
