#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "cli/record/settings.h"
#include "cli/shared_flags.h"
#include "cli/stop.h"
#include "common/units.h"
#include "process/attach/attachment.h"
#include "series/outside_triggers.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/text/run_summary.h"

static int64_t duration = -1;
static bool trusts_seccomp;

static struct error *parse_duration(const char *text)
{
    return units_parse_time(text, &duration) && duration >= 0
               ? NULL
               : error_new("'%s' is not a time such as 30, 10m or 250ms", text);
}

static const struct flag flags[] = {
    {"duration", 0, "TIME", "Detach after this long. The default is to wait for Ctrl-C or SIGTERM.",
     .parse = parse_duration},
    {"trust-seccomp", 0, NULL,
     "Attach although the process has a seccomp filter that cannot be read, such as a container's. "
     "A filter that kills for loading a library then kills the process.",
     .on = &trusts_seccomp},
    {0},
};

/* Who acts on each option. The tool writes the snapshots, since the process may not see their
 * folder, or may not be allowed to write there. */
enum place { NOWHERE, IN_SHIM, IN_TOOL };
static const enum place places[OPTION_COUNT] = {
    [OPTION_PREFIX] = IN_SHIM,
    [OPTION_SAMPLE_INTERVAL] = IN_SHIM,
    [OPTION_DEPTH] = IN_SHIM,
    [OPTION_SEED] = IN_SHIM,
    [OPTION_MMAP] = IN_SHIM,
    [OPTION_PYTHON] = IN_SHIM,
    [OPTION_ONLY_MMAP] = IN_SHIM,
    [OPTION_LIVE] = IN_SHIM,
    [OPTION_LIVE_DIR] = IN_SHIM,
    [OPTION_USE_PID] = IN_SHIM,
    [OPTION_ALLOCATION_INTERVAL] = IN_TOOL,
    [OPTION_DEALLOCATION_INTERVAL] = IN_TOOL,
    [OPTION_INUSE_INTERVAL] = IN_TOOL,
    [OPTION_TIME_INTERVAL] = IN_TOOL,
    [OPTION_CLEANUP] = IN_TOOL,
    [OPTION_KEEP] = IN_TOOL,
    [OPTION_VERBOSE] = IN_TOOL,
};

static bool is_refused(const struct flag *flag)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (flag == &settings_option_flags[id])
            return places[id] == NOWHERE;
    return false;
}

#ifdef __x86_64__

static struct error *check_flags(void)
{
    static const char *const reasons[OPTION_COUNT] = {
        [OPTION_SIGNAL] = "attaching changes no signal handler; use 'heapsamp dump'",
        [OPTION_UNWINDER] = "loading libunwind could deadlock the process; use 'heapsamp run'",
        [OPTION_CHILDREN] = "children run without the profiler; attach to each",
        [OPTION_REACH] = "a scan must know every block since the start; use 'heapsamp run'",
        [OPTION_SCAN_INTERVAL] = "an attached process cannot be scanned; use 'heapsamp run'",
    };
    for (int id = 0; id < OPTION_COUNT; id++)
        if (places[id] == NOWHERE && settings_is_given(id) &&
            (settings_value(id) || options_table[id].kind == OPTION_IS_PATH))
            return error_new("--%s: %s", options_table[id].flag,
                             reasons[id] ?: "only 'heapsamp run' can do that");
    return settings_is_given(OPTION_LIVE) && !settings_value(OPTION_LIVE)
               ? error_new("--no-live: attach reads its snapshots from the live profile")
               : NULL;
}

/* The variables for the shim. Switches and size triggers that are not IN_SHIM are turned off. */
static void list_variables(const char *variables[OPTION_COUNT + 1])
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        bool has_off = spec->kind == OPTION_IS_BOOLEAN || spec->kind == OPTION_IS_SIZE;
        const char *text = places[id] == IN_SHIM ? getenv(spec->variable) : has_off ? "0" : NULL;
        if (text)
            *variables++ = intern_format("%s=%s", spec->variable, text);
    }
    *variables = NULL;
}

static struct error *read_pid(const char *text, struct process *process)
{
    struct cursor digits = cursor_of(text);
    uint64_t pid;
    if (!cursor_unsigned(&digits, &pid) || !cursor_done(digits) || !pid || pid > INT_MAX)
        return error_new("'%s' is not a pid; pgrep finds one by name", text);
    return process_read((pid_t)pid, process) ? NULL : error_new("there is no process %s", text);
}

static struct error *start(struct attachment *attachment, const struct collector_plan *plan,
                           struct source *source)
{
    const bool has_folder = intern_optional(getenv(options_table[OPTION_LIVE_DIR].variable));
    TRY(attachment_prepare(attachment, has_folder ? plan->folder : NULL));
    const char *live_folder = intern_format("%s%s", attachment->root, attachment->live_folder);
    if (!settings_value(OPTION_USE_PID) &&
        series_file_is_in_use(plan->prefix, live_folder, attachment->process.inner_pid)) {
        error_warn("another process is using %s, so this one adds _PID to it", plan->prefix);
        settings_set(OPTION_USE_PID, "1", true);
    }
    settings_set(OPTION_LIVE, "1", true);
    settings_set(OPTION_LIVE_DIR, attachment->live_folder, true);
    const char *variables[OPTION_COUNT + 1];
    list_variables(variables);
    return attachment_start(attachment, variables, source);
}

static void announce(const struct attachment *attachment, const char *name)
{
    if (!settings_is_quiet)
        fprintf(
            stderr, "heapsamp: attached to %s, with one thread paused for %s; %s\n", name,
            readable_seconds((double)attachment->pause / NANOSECONDS_PER_SECOND).text,
            duration < 0
                ? "Ctrl-C detaches"
                : intern_format("detaching after %s",
                                readable_seconds((double)duration / NANOSECONDS_PER_SECOND).text));
}

static void collect_until_stopped(struct collector *collector)
{
    const struct collected_run *run = collector_run(collector, 0);
    const uint64_t began = process_now();
    struct outside_triggers triggers = {
        .allocation = settings_value(OPTION_ALLOCATION_INTERVAL),
        .deallocation = settings_value(OPTION_DEALLOCATION_INTERVAL),
        .inuse = settings_value(OPTION_INUSE_INTERVAL),
        .time = settings_value(OPTION_TIME_INTERVAL),
    };
    for (;;) {
        uint64_t wait = collector_step(collector), spent = process_now() - began;
        if (stop_is_asked() || spent >= (uint64_t)duration || !run->source.path ||
            source_state(&run->source) != SOURCE_RUNNING)
            return;
        enum record_trigger trigger = outside_triggers_poll(&triggers, &run->source, &wait);
        if (trigger)
            collector_take(collector, (struct source_request){.trigger = trigger});
        else
            usleep((wait < duration - spent ? wait : duration - spent) / 1000);
    }
}

/* Takes the last snapshot, and tells how the recording has ended. */
static struct error *finish(struct attachment *attachment, struct collector *collector,
                            struct run_summary *summary)
{
    const struct collected_run *run = collector_run(collector, 0);
    collector_take(collector,
                   (struct source_request){.reason = "Detached", .trigger = RECORD_FROM_OUTSIDE});
    const bool is_cut_off = run->source.path && source_state(&run->source) == SOURCE_DIED;
    struct error *error = run->has_exited || is_cut_off ? NULL : attachment_stop(attachment);
    const bool goes_on = attachment_is_current(attachment),
               has_exec = !goes_on && attachment_has_new_program(attachment);
    if (has_exec)
        collector_finish_at_exec(collector);
    else if (!error)
        collector_finish(collector, "Killed or crashed");
    summary->was_killed = run->has_died && !has_exec;
    summary->ending = run->has_exited ? "has exited"
                      : has_exec      ? "has run another program, which is not profiled"
                      : !goes_on      ? "was killed or crashed"
                      : error         ? "is still recording"
                                      : "runs on, without the profiler";
    return error;
}

/* A container's files, and those that were replaced on disk, are open to the tool only through the
 * process. The descriptor keeps its root within reach if it ends. */
static void add_binary_folders(const struct attachment *attachment)
{
    int root = *attachment->root ? open(attachment->root, O_PATH | O_CLOEXEC) : -1;
    if (root >= 0)
        vector_push(&shared.loader.binary_folders, intern_format("/proc/self/fd/%d", root));
    vector_push(&shared.loader.binary_folders,
                intern_format("/proc/%d/map_files", attachment->process.pid));
}

static struct error *run(struct invocation *invocation)
{
    char buffer[PATH_MAX];
    const char *here = getcwd(buffer, sizeof(buffer));
    struct attachment attachment = {.trusts_seccomp = trusts_seccomp};
    struct collector_plan plan = {0};
    struct source source = {0};
    TRY(settings_export());
    TRY(check_flags());
    TRY(read_pid(invocation->operands[0], &attachment.process));
    settings_set(OPTION_ALLOCATION_INTERVAL, "0", false);
    settings_set(OPTION_INUSE_INTERVAL, "0", false);
    TRY(settings_plan(here, &plan));
    const pid_t pid = attachment.process.pid;
    const char *name =
        intern_format("process %d (%s)", pid, text_printable(attachment.process.name));
    /* A script's background job starts with SIGINT ignored, and must still be able to detach. */
    signal(SIGINT, SIG_DFL);
    stop_listen();
    TRY(error_context(start(&attachment, &plan, &source), "cannot attach to %s", name));
    add_binary_folders(&attachment);
    if (settings_value(OPTION_USE_PID))
        plan.prefix = intern_format("%s_%d", plan.prefix, source.run.pid);
    series_file_clear(plan.prefix, settings_value(OPTION_CLEANUP));
    announce(&attachment, name);

    struct collector *collector = collector_new_attached(&plan, &source);
    struct run_summary summary = {.collector = collector,
                                  .loader = &shared.loader,
                                  .program = source.run.pid,
                                  .prefix = plan.prefix,
                                  .name = name,
                                  .folder = here,
                                  .root = attachment.root,
                                  .is_brief = settings_is_quiet};
    collect_until_stopped(collector);
    struct error *error = finish(&attachment, collector, &summary);
    run_summary_print(&summary);
    collector_free(collector);
    if (!error)
        return NULL;
    error_context(error, "cannot detach from %s", name);
    error_warn("to detach later, run: heapsamp attach %d --duration 0", pid);
    return error;
}

#else

static struct error *run(struct invocation *invocation)
{
    (void)invocation;
    return error_new("attach works only on x86-64; restart the program with 'heapsamp run'");
}

#endif

const struct command attach_command = {
    .name = "attach",
    .operands = "PID",
    .summary = "Profile a process that is already running",
    .description =
        "Loads the profiler into a process that was started without it, and gathers\n"
        "snapshots as run does. watch, dump and serve work meanwhile. After --duration,\n"
        "or at Ctrl-C, it restores the process and prints the leaks on stderr.\n"
        "Blocks from before are unknown. There is no scan for lost blocks, no signal\n"
        "trigger, no profiling of children and no CPU profile. It needs the permission\n"
        "to use ptrace.",
    .example = "sudo heapsamp attach 4242 --duration 10m\n"
               "heapsamp leaks heap",
    .flags = {flags, settings_option_flags, settings_flags, blame_flags},
    .is_unlisted = is_refused,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
