#include "series/attached.h"

#ifdef __x86_64__

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/time_table.h"
#include "inspect/profiled/named_scan.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/text.h"

/* A younger child is likely to exec, or has yet to change its user, root and title. */
#define LEAST_AGE_SECONDS 0.05
/* What runs for less than this before an exec is a launcher, and its snapshots are of no use. */
#define LAUNCHER_SECONDS 5.0

/* After this, the remaining processes are detached from without a scan. */
#define MOST_SCANNING_TIME (20000 * MILLISECOND)

enum { MOST_BINARY_FOLDERS = 32, LEAST_SCANNED_BYTES = 16 << 10 };

/* In `state_of_pid`, a process's start time is followed by one of these. */
enum state { UNSEEN, TRIED, HAS_NEW_PROGRAM, STATE_COUNT };

const char *attached_name(const struct process *process)
{
    return intern_format("process %d (%s)", process->pid, text_printable(process->name));
}

static enum state state_of(const struct attached *attached, const struct process *process)
{
    const uint64_t value = map_get(&attached->state_of_pid, process->pid);
    return value / STATE_COUNT == process->started ? value % STATE_COUNT : UNSEEN;
}

static void set_state(struct attached *attached, const struct process *process, enum state state)
{
    *map_at(&attached->state_of_pid, process->pid) = process->started * STATE_COUNT + state;
}

/* A container's files, and those that were replaced on disk, are open to the tool only through the
 * process. The descriptor keeps its root within reach if it ends. */
static void add_binary_folders(struct loader *loader, const struct attachment *attachment)
{
    if (loader->binary_folders.count >= MOST_BINARY_FOLDERS)
        return;
    const int root = *attachment->root ? open(attachment->root, O_PATH | O_CLOEXEC) : -1;
    if (root >= 0)
        vector_push(&loader->binary_folders, intern_format("/proc/self/fd/%d", root));
    vector_push(&loader->binary_folders,
                intern_format("/proc/%d/map_files", attachment->process.pid));
}

static struct error *start_recording(const struct attached *attached, struct attachment *attachment,
                                     const char *prefix, struct source *source)
{
    const char *variables[OPTION_COUNT + 2] = {0}, **next = variables, *time;
    TRY(attached->time_variable(attachment->root, attachment->live_folder, attachment->process.user,
                                &time));
    if (time)
        *next++ = intern_format("%s=%s", TIME_TABLE_VARIABLE, time);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *text = id == OPTION_PREFIX     ? prefix
                           : id == OPTION_LIVE_DIR ? attachment->live_folder
                                                   : attached->variables[id];
        if (text)
            *next++ = intern_format("%s=%s", options_table[id].variable, text);
    }
    TRY(attachment_start(attachment, variables, source));
    if (time)
        attachment_time_threads(attachment);
    return NULL;
}

/* The first process that was named gets the prefix itself, and the others PREFIX_PID. */
static const char *choose_prefix(const struct attached *attached,
                                 const struct attachment *attachment)
{
    const char *prefix = attached->plan->prefix;
    const struct process *process = &attachment->process;
    if (process->pid == attached->named.items->pid && !attached->uses_pid) {
        if (!series_file_is_in_use(prefix,
                                   intern_format("%s%s", attachment->root, attachment->live_folder),
                                   process->inner_pid))
            return prefix;
        error_warn("another process is using %s, so this one adds _PID to it", prefix);
    }
    return intern_format("%s_%d", prefix, process->inner_pid);
}

static struct error *start_one(struct attached *attached, struct process process, bool is_named)
{
    struct attached_process new = {{.process = process, .trusts_seccomp = attached->trusts_seccomp},
                                   attached->triggers,
                                   .is_named = is_named,
                                   .is_recording = true};
    const bool follows_launcher =
        state_of(attached, &process) == HAS_NEW_PROGRAM && process_age(&process) < LAUNCHER_SECONDS;
    set_state(attached, &process, TRIED);
    if (!process_read(process.pid, &new.attachment.process))
        return error_new("it has ended");
    new.older_bytes = process_status_number(process.pid, "RssAnon", 10) << 10;
    TRY(attachment_prepare(&new.attachment, attached->live_folder));
    const char *prefix = choose_prefix(attached, &new.attachment);
    struct source source = {0};
    TRY(start_recording(attached, &new.attachment, prefix, &source));
    add_binary_folders(attached->loader, &new.attachment);
    series_file_clear(prefix, attached->deletes_earlier || follows_launcher);
    new.member = collector_add_attached(attached->collector, &source, prefix);
    if (new.attachment.pause > attached->longest_pause)
        attached->longest_pause = new.attachment.pause;
    vector_push(&attached->processes, new);
    return NULL;
}

/* A child of vfork runs in its parent's memory until it calls exec. */
static bool is_ready(const struct process *process)
{
    const double age = process_age(process);
    return (age < 0 || age >= LEAST_AGE_SECONDS) &&
           syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) != 0;
}

static void follow_descendants(struct attached *attached)
{
    family_update(&attached->family, attached->with_children);
    for (size_t i = 0; i < attached->family.members.count && !attached->is_stopping(); i++) {
        struct process process = attached->family.members.items[i];
        if (state_of(attached, &process) == TRIED || !is_ready(&process))
            continue;
        struct error *error = start_one(attached, process, false);
        if (error && process_runs_program(&process))
            collector_add_missing(attached->collector, &process, error_message(error));
        error_free(error);
    }
}

struct error *attached_start(struct attached *attached)
{
    const struct process_list *named = &attached->named;
    struct error *first = NULL;
    attached->collector = collector_new(attached->plan);
    for (const struct process *process = named->items; process < named->items + named->count;
         process++) {
        if (state_of(attached, process) == TRIED)
            continue;
        vector_push(&attached->family.members, *process);
        struct error *error = start_one(attached, *process, true);
        if (error)
            collector_add_missing(attached->collector, process, error_message(error));
        if (first)
            error_free(error);
        else
            first = error_context(error, "cannot attach to %s", attached_name(process));
    }
    follow_descendants(attached);
    if (!attached->processes.count)
        return first;
    error_free(first);
    return NULL;
}

static const struct collected_run *run_of(const struct attached *attached,
                                          const struct attached_process *process)
{
    return collector_run(attached->collector, process->member);
}

static void poll_process(struct attached *attached, struct attached_process *process,
                         uint64_t *wait)
{
    const struct collected_run *run = run_of(attached, process);
    if (!run->source.path) {
        /* If only its live profile was deleted, the hooks are still to be taken out. */
        process->is_recording = !run->has_exited && !run->has_died;
        if (run->has_exec && !process->is_named)
            set_state(attached, &process->attachment.process, HAS_NEW_PROGRAM);
        return;
    }
    attachment_time_remaining(&process->attachment);
    const enum record_trigger trigger =
        outside_triggers_poll(&process->triggers, &run->source, wait);
    if (trigger) {
        collector_take(attached->collector, process->member,
                       (struct source_request){.trigger = trigger});
        *wait = 0;
    }
}

bool attached_step(struct attached *attached, uint64_t *wait)
{
    follow_descendants(attached);
    *wait = collector_step(attached->collector);
    /* If the named ones have all refused, their descendants take their place. */
    const bool has_named = attached->processes.items->is_named;
    bool goes_on = false;
    for (size_t i = 0; i < attached->processes.count; i++) {
        struct attached_process *process = &attached->processes.items[i];
        if (process->is_recording)
            poll_process(attached, process, wait);
        goes_on |= (process->is_named || !has_named) && run_of(attached, process)->source.path;
    }
    return goes_on;
}

/* The last snapshot then has types, holders and losses. */
static void scan(void *context, const struct source *source, uint64_t until)
{
    struct attached *attached = context;
    struct live_header header;
    if (attached->scanning_time > MOST_SCANNING_TIME)
        return;
    const uint64_t began = process_now();
    struct error *error = live_read_header(source->file, &header);
    if (!error && header.totals.counts.live_bytes >= LEAST_SCANNED_BYTES) {
        progress_begin("Looking for lost blocks and holders");
        error = named_scan_now(source, false, until);
        progress_end();
    }
    if (error && source->process.pid == attached->named.items->pid &&
        source_state(source) == SOURCE_RUNNING)
        error_warn("cannot scan %s: %s", attached_name(&source->process), error_message(error));
    error_free(error);
    attached->scanning_time += process_now() - began;
}

static struct error *stop_one(struct attached *attached, struct attached_process *process)
{
    const struct collected_run *run = run_of(attached, process);
    collector_take(attached->collector, process->member,
                   (struct source_request){.reason = "Detached",
                                           .trigger = RECORD_FROM_OUTSIDE,
                                           .scan = attached->scans ? scan : NULL,
                                           .context = attached});
    const bool is_cut_off = run->source.path && source_state(&run->source) == SOURCE_DIED;
    struct error *error = is_cut_off ? NULL : attachment_stop(&process->attachment);
    process->is_recording = error != NULL;
    if (error)
        error_warn("to detach later, run: heapsamp attach %d --duration 0",
                   process->attachment.process.pid);
    return error_context(error, "cannot detach from %s",
                         attached_name(&process->attachment.process));
}

struct error *attached_finish(struct attached *attached)
{
    struct error *first = NULL;
    for (size_t i = 0; i < attached->processes.count; i++) {
        struct attached_process *process = &attached->processes.items[i];
        struct error *error = process->is_recording ? stop_one(attached, process) : NULL;
        if (first)
            error_free(error);
        else
            first = error;
    }
    collector_finish(attached->collector, NULL);
    return first;
}

const char *attached_ending(const struct attached *attached, struct attached_process *process)
{
    const struct collected_run *run = run_of(attached, process);
    return run->has_exited ? "has exited"
           : run->has_exec ? "has run another program, which is not profiled"
           : !attachment_is_current(&process->attachment) ? "was killed or crashed"
           : process->is_recording                        ? "is still recording"
                                                          : "runs on, without the profiler";
}

void attached_free(struct attached *attached)
{
    if (attached->collector)
        collector_free(attached->collector);
    vector_free(&attached->named);
    for (size_t i = 0; i < attached->processes.count; i++)
        attachment_free(&attached->processes.items[i].attachment);
    vector_free(&attached->processes);
    family_free(&attached->family);
    map_free(&attached->state_of_pid);
}

#endif
