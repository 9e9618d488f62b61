#include "series/collector.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/series_name.h"
#include "process/find.h"
#include "series/leftovers.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

#define SHORTEST_SNAPSHOT_GAP (20 * MILLISECOND)
#define SHORTEST_POLL_GAP (5 * MILLISECOND)
#define LONGEST_POLL_GAP (100 * MILLISECOND)
/* How long descendants get to end after the program has. */
#define GRACE (300 * MILLISECOND)
/* What runs for less than this before an exec is a launcher. */
#define LAUNCHER_AGE (5000 * MILLISECOND)

enum {
    TIME_SHARE = 10, /* Snapshots take at most 1/TIME_SHARE of a processor. */
    MOST_GENERATIONS = 1000,
};

#define NOT_OURS UINT64_MAX

struct collector {
    struct collector_plan plan;
    uint64_t began, program_started;
    const char *ending; /* Set once the program has ended. */
    uint64_t ended;
    pid_t daemon;
    VECTOR(struct collected_run) members;
    VECTOR(size_t) open;      /* Indexes of members. */
    struct map member_of_run; /* An index plus 1, or NOT_OURS. */
    struct map member_of_pid; /* The latest, plus 1. */
    struct missing missing;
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
    *collector =
        (struct collector){.plan = *plan, .began = process_now(), .program_started = self.started};
    if (plan->bell)
        collector->scanner = scanner_new(plan->bell, plan->opener);
    return collector;
}

static void stop_scanning(struct collector *collector)
{
    for (size_t i = 0; i < collector->members.count; i++) {
        scanner_remove(collector->scanner, collector->members.items[i].scanned);
        collector->members.items[i].scanned = NULL;
    }
    if (collector->scanner)
        scanner_free(collector->scanner);
    collector->scanner = NULL;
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
    for (size_t i = 0; i < collector->members.count; i++) {
        close_member(&collector->members.items[i]);
        vector_free(&collector->members.items[i].writer.kept);
    }
    missing_free(&collector->missing);
    vector_free(&collector->members);
    vector_free(&collector->open);
    map_free(&collector->member_of_run);
    map_free(&collector->member_of_pid);
    free(collector);
}

const struct collected_run *collector_run(const struct collector *collector, size_t index)
{
    return index < collector->members.count ? &collector->members.items[index] : NULL;
}

const struct missing *collector_missing(const struct collector *collector)
{
    return &collector->missing;
}

/* Whether the process descends from the program. The chain of parents misses orphans, and the mark
 * misses programs that overwrite their environment, so both are used. Adopting the orphans would
 * change what their getppid returns. */
static bool descends(const struct collector *collector, struct process process)
{
    for (int i = 0; i < MOST_GENERATIONS && process.started >= collector->program_started; i++) {
        const char *mark = process_variable(process.pid, COLLECTOR_MARK_VARIABLE);
        if (mark)
            return strcmp(mark, collector->plan.mark) == 0;
        if (process.pid == collector->plan.program)
            return true;
        if (!process_read(process.parent, &process))
            break;
    }
    return false;
}

static bool is_ours(const struct collector *collector, const struct source *source,
                    const char *prefix)
{
    const struct record_run *run = &source->run;
    bool has_our_prefix = series_name_extends(prefix, strlen(prefix), collector->plan.prefix);
    if ((run->started && run->started < collector->program_started) ||
        (source->owner != geteuid() && !has_our_prefix))
        return false;
    if (run->pid == collector->plan.program && run->parent == collector->plan.wrapper)
        return true;
    if (source->process.pid && descends(collector, source->process))
        return true;
    struct process parent = source->process;
    if (parent.pid && process_refresh(&parent))
        return false;
    /* It is dead, or in a pid namespace of its own. */
    if (run->parent == collector->plan.program)
        return true;
    if (run->parent > 1 && process_read(run->parent, &parent) && parent.started <= run->started)
        return descends(collector, parent);
    return has_our_prefix;
}

static void warn_once(struct collected_run *member, struct error *error)
{
    if (error && !member->has_warned)
        error_warn("%s", error_message(error));
    member->has_warned |= error != NULL;
    error_free(error);
}

static void add_member(struct collector *collector, const struct source *source, const char *prefix)
{
    uint64_t *latest = map_at(&collector->member_of_pid, source->run.pid);
    struct collected_run *before = *latest ? &collector->members.items[*latest - 1] : NULL;
    if (before && before->source.run.started == source->run.started && !before->has_died)
        series_file_retire(&before->writer, before->last_seen - before->first_seen > LAUNCHER_AGE);

    const struct collector_plan *plan = &collector->plan;
    size_t most_kept = plan->most_kept ?: plan->snapshots ?: 1;
    struct collected_run member = {
        .source = *source,
        .writer = {.run = source->run.id,
                   .most_kept = most_kept,
                   .thins_all = plan->most_kept != 0,
                   .prefix = prefix},
        .handle = process_open_handle(source->process.pid),
        .first_seen = process_now(),
        .last_seen = process_now(),
        .due = process_now() + SHORTEST_SNAPSHOT_GAP,
    };
    vector_push(&collector->open, collector->members.count);
    vector_push(&collector->members, member);
    *latest = *map_at(&collector->member_of_run, source->run.id) = collector->members.count;
}

size_t collector_add_attached(struct collector *collector, const struct source *source,
                              const char *prefix)
{
    add_member(collector, source, intern(prefix));
    return collector->members.count - 1;
}

void collector_add_missing(struct collector *collector, const struct process *process,
                           const char *reason)
{
    vector_push(
        &collector->missing.list,
        {.process = *process, .command = process_title(process->pid), .reason = intern(reason)});
}

static void consider(struct collector *collector, const struct find_entry *entry)
{
    uint64_t known = map_get(&collector->member_of_run, entry->run);
    struct collected_run *member =
        known && known != NOT_OURS ? &collector->members.items[known - 1] : NULL;
    if (known == NOT_OURS || (member && (member->source.path || member->has_died)))
        return;
    struct process process;
    struct source source;
    /* It fails for a file that is still being set up, which the next step finds again. */
    error_free(
        source_open(entry->path, process_read(entry->pid, &process) ? process.user : 0, &source));
    if (!source.path)
        return;
    struct live_header header;
    struct error *error = live_read_header(source.file, &header);
    if (!error && member && !header.finished) {
        /* An exec has failed, and the run goes on in a new file. */
        member->source = source;
        vector_push(&collector->open, known - 1);
    } else if (!error && !member && source.run.id == entry->run &&
               is_ours(collector, &source, header.prefix)) {
        add_member(collector, &source, intern(header.prefix));
        collector->members.items[collector->members.count - 1].is_fork_of_program =
            source.run.forked && header.origin == collector->plan.program;
    } else {
        *map_at(&collector->member_of_run, entry->run) = NOT_OURS;
        source_close(&source);
    }
    error_free(error);
}

static void find_new_members(struct collector *collector)
{
    struct find_entries entries = {0};
    if (collector->plan.wrapper)
        find_list(collector->plan.folder, &entries);
    for (size_t i = 0; i < entries.count; i++)
        consider(collector, &entries.items[i]);
    find_free(&entries);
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
    struct collected_run *member = &collector->members.items[index];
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

    uint64_t gap = (process_now() - member->first_seen) / collector->plan.snapshots;
    uint64_t affordable = cost * TIME_SHARE * collector->open.count;
    gap = gap > affordable ? gap : affordable;
    member->due = process_now() + (gap > SHORTEST_SNAPSHOT_GAP ? gap : SHORTEST_SNAPSHOT_GAP);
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
    bool is_program = member->source.run.pid == collector->plan.program;
    if (state == SOURCE_RUNNING) {
        if (collector->plan.snapshots && checked >= member->due)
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
        struct error *error = live_read_header(member->source.file, &header);
        member->has_exited = !error && header.finished && header.run.is_attached;
        if (member->has_exited)
            add_snapshot(member,
                         (struct source_request){"Exited", RECORD_AT_EXIT, .death = checked});
        if (!error && header.finished)
            source_remove(&member->source);
        error_free(error);
    }
    close_member(member);
    return false;
}

static bool is_expected(const void *context, const struct process *process)
{
    const struct collector *collector = context;
    return process->pid == collector->plan.program ||
           (collector->plan.expects_children && descends(collector, *process));
}

static bool is_profiled(const void *context, const struct process *process)
{
    const struct collector *collector = context;
    uint64_t place = map_get(&collector->member_of_pid, process->pid);
    const struct source *source = place ? &collector->members.items[place - 1].source : NULL;
    return source && source->path && source_state(source) == SOURCE_RUNNING;
}

/* A process may be waiting for this, so it comes before the snapshots. */
static void answer_bell(struct collector *collector)
{
    struct doorbell *bell = collector->plan.bell;
    const uint32_t rings = bell ? __atomic_load_n(&bell->rings, __ATOMIC_ACQUIRE) : 0;
    find_new_members(collector);
    if (bell)
        missing_read_execs(&collector->missing, bell);
    if (collector->plan.wrapper)
        missing_search(&collector->missing, is_expected, is_profiled, collector);
    if (!bell || !collector->scanner)
        return;
    for (size_t i = 0; i < collector->open.count; i++) {
        struct collected_run *member = &collector->members.items[collector->open.items[i]];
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
    for (size_t i = 0; i < collector->open.count; i++) {
        struct collected_run *member = &collector->members.items[collector->open.items[i]];
        if (!poll_member(collector, member))
            continue;
        collector->open.items[count++] = collector->open.items[i];
        if (collector->plan.snapshots && member->due > member->last_seen && member->due < due)
            due = member->due;
    }
    collector->open.count = count;
    uint64_t time = process_now();
    return due > time + MILLISECOND ? due - time : MILLISECOND;
}

void collector_before_signal(void *context)
{
    struct collector *collector = context;
    answer_bell(collector);
    uint64_t place =
        map_get(&collector->member_of_pid, collector->daemon ?: collector->plan.program);
    if (place && collector->members.items[place - 1].scanned)
        scanner_before_signal(collector->scanner, collector->members.items[place - 1].scanned);
}

static pid_t oldest_daemon(const struct collector *collector, bool takes_any)
{
    const struct process *oldest = NULL;
    for (size_t i = 0; i < collector->open.count; i++) {
        const struct collected_run *member = &collector->members.items[collector->open.items[i]];
        const struct process *process = &member->source.process;
        const pid_t session = process->pid ? getsid(process->pid) : -1;
        if (session >= 0 && process->pid != collector->plan.program &&
            (takes_any || (member->is_fork_of_program && session != getsid(0) &&
                           session != collector->plan.program)) &&
            (!oldest || (COMPARE(process->started, oldest->started)
                             ?: COMPARE(process->pid, oldest->pid)) < 0))
            oldest = process;
    }
    return oldest ? oldest->pid : 0;
}

pid_t collector_find_daemon(struct collector *collector, bool takes_any)
{
    if (collector->daemon && (collector->daemon = oldest_daemon(collector, takes_any)))
        return collector->daemon;
    /* A parent may exit before its child has published a profile, or has left the session. */
    for (const uint64_t deadline = process_now() + GRACE;; usleep(SHORTEST_POLL_GAP / 1000)) {
        collector->missing.due = 0;
        collector_step(collector);
        collector->daemon = oldest_daemon(collector, takes_any);
        if (collector->daemon || process_now() > deadline ||
            !missing_sees_running(&collector->missing))
            return collector->daemon;
    }
}

/* A process that went on to exec a profiled program was only a launcher. */
static bool was_profiled_to_the_end(const struct collector *collector,
                                    const struct collected_series_list *list, pid_t pid)
{
    const uint64_t place = map_get(&collector->member_of_pid, pid);
    const struct collected_run *member = place ? &collector->members.items[place - 1] : NULL;
    bool is_found = member && (member->source.path || member->has_died);
    for (size_t i = 0; i < list->count; i++)
        is_found |= list->items[i].last.pid == pid && list->items[i].last.is_at_exit;
    return is_found;
}

static void add_brief_missing(struct collector *collector)
{
    struct missing *missing = &collector->missing;
    struct collected_series_list list = {0};
    if (missing->announced.count)
        collector_list_series(collector, &list);
    for (size_t i = 0; i < missing->announced.count; i++) {
        const pid_t pid = missing->announced.items[i].process.pid;
        if ((collector->plan.expects_children || pid == collector->plan.program) &&
            !missing_reason(missing, pid) && !was_profiled_to_the_end(collector, &list, pid))
            vector_push(&missing->list, missing->announced.items[i]);
    }
    vector_free(&list);
}

void collector_finish(struct collector *collector, const char *reason)
{
    collector->ending = reason;
    collector->ended = process_now();
    /* A signal to the whole group ends its members at about the same time. */
    for (collector_step(collector);
         collector->open.count && process_now() < collector->ended + GRACE;
         collector_step(collector))
        usleep(SHORTEST_POLL_GAP / 1000);
    for (size_t i = 0; i < collector->open.count; i++)
        collector->members.items[collector->open.items[i]].due = 0;
    if (collector->open.count)
        collector_step(collector);
    stop_scanning(collector);
    if (collector->plan.wrapper)
        leftovers_unpack_spool(collector->plan.prefix, !collector->open.count);
    add_brief_missing(collector);
    missing_write(&collector->missing, collector->plan.prefix);
}

/* Notes the file if it is in a series under the plan's prefix. `places` is by prefix, from 1. */
static void note_file(const struct collector *collector, const char *name, struct map *places,
                      struct collected_series_list *list)
{
    const char *prefix = collector->plan.prefix;
    uint64_t number;
    size_t length = series_name_split(name, strlen(name), &number);
    if (!length || !series_name_extends(name, length, text_basename(prefix)))
        return;
    const char *found =
        intern_format("%.*s%.*s", series_name_folder_length(prefix), prefix, (int)length, name);
    uint64_t *place = map_at(places, (uintptr_t)found);
    if (!*place) {
        vector_push(list, {.prefix = found});
        *place = list->count;
    }
    if (list->items && number > list->items[*place - 1].last_number)
        list->items[*place - 1].last_number = number;
}

static int by_start(const void *left, const void *right)
{
    const struct series_head *a = &((const struct collected_series *)left)->last,
                             *b = &((const struct collected_series *)right)->last;
    return COMPARE(a->started, b->started) ?: COMPARE(a->pid, b->pid);
}

/* `pids` are those that have been found to be the program's so far. */
static bool is_of_program(const struct collector *collector, const struct map *pids,
                          const struct series_head *head)
{
    const bool is_known = map_get(pids, head->pid) || map_get(pids, head->parent) ||
                          map_get(&collector->member_of_pid, head->pid) ||
                          map_get(&collector->member_of_pid, head->parent);
    return is_known && !missing_reason(&collector->missing, head->pid) &&
           head->started >= collector->program_started;
}

void collector_list_series(const struct collector *collector, struct collected_series_list *list)
{
    const char *prefix = collector->plan.prefix;
    struct map places = {0}, pids = {0};
    DIR *folder = opendir(intern_bytes(prefix, text_basename(prefix) - prefix));
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        note_file(collector, entry->d_name, &places, list);
    if (folder)
        closedir(folder);
    for (size_t i = 0; i < list->count; i++) {
        char *path = series_file_name(list->items[i].prefix, list->items[i].last_number);
        series_file_peek(path, &list->items[i].last);
        free(path);
    }

    /* Parents come before their children. */
    vector_sort(list, by_start);
    *map_at(&pids, collector->plan.program) = true;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct series_head *last = &list->items[i].last;
        if (collector->plan.wrapper ? is_of_program(collector, &pids, last)
                                    : map_get(&collector->member_of_run, last->run)) {
            *map_at(&pids, last->pid) = true;
            list->items[count++] = list->items[i];
        }
    }
    list->count = count;
    map_free(&places);
    map_free(&pids);
}
