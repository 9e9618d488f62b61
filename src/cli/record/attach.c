#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "cli/record/settings.h"
#include "cli/record/time_outputs.h"
#include "cli/shared_flags.h"
#include "cli/stop.h"
#include "common/units.h"
#include "inspect/inspector.h"
#include "series/attached.h"
#include "util/intern.h"
#include "util/readable.h"
#include "view/inspection/inspection_view.h"
#include "view/text/run_summary.h"

static int64_t duration = -1;
static bool trusts_seccomp;

static const struct flag flags[] = {
    {"duration", 0, "TIME", "Detach after this long. The default is to wait for Ctrl-C or SIGTERM.",
     .time = &duration},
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
    [OPTION_CPU_FREQUENCY] = IN_SHIM,
    [OPTION_LIVE] = IN_SHIM,
    [OPTION_LIVE_DIR] = IN_SHIM,
    [OPTION_USE_PID] = IN_TOOL,
    [OPTION_CHILDREN] = IN_TOOL,
    [OPTION_ALLOCATION_INTERVAL] = IN_TOOL,
    [OPTION_DEALLOCATION_INTERVAL] = IN_TOOL,
    [OPTION_INUSE_INTERVAL] = IN_TOOL,
    [OPTION_TIME_INTERVAL] = IN_TOOL,
    [OPTION_REACH] = IN_TOOL,
    [OPTION_CLEANUP] = IN_TOOL,
    [OPTION_KEEP] = IN_TOOL,
    [OPTION_DISK_LIMIT] = IN_TOOL,
    [OPTION_COMPRESS] = IN_TOOL,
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
        [OPTION_SCAN_INTERVAL] = "attach scans once, at its end; use 'heapsamp dump --reach'",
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
static void list_variables(const char *variables[OPTION_COUNT])
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        bool has_off = spec->kind == OPTION_IS_BOOLEAN || spec->kind == OPTION_IS_SIZE;
        variables[id] = places[id] == IN_SHIM ? getenv(spec->variable) : has_off ? "0" : NULL;
    }
}

static struct error *read_pid(const char *text, struct process *process)
{
    const pid_t pid = process_parse_pid(text);
    if (!pid)
        return error_new("'%s' is not a pid; pgrep finds one by name", text);
    return process_read(pid, process) ? NULL : error_new("there is no process %s", text);
}

static void announce(const struct attached *attached)
{
    const size_t others = attached->processes.count - 1;
    fprintf(stderr, "heapsamp: attached to %s%s paused for %s%s; %s\n",
            attached_name(&attached->processes.items->attachment.process),
            others ? intern_format(" and %zu more, with one thread of each", others)
                   : ", with one thread",
            others ? "at most " : "",
            readable_seconds((double)attached->longest_pause / NANOSECONDS_PER_SECOND).text,
            duration < 0
                ? "Ctrl-C detaches"
                : intern_format("detaching after %s",
                                readable_seconds((double)duration / NANOSECONDS_PER_SECOND).text));
}

static void collect_until_stopped(struct attached *attached)
{
    const uint64_t began = process_now();
    for (uint64_t wait; attached_step(attached, &wait) && !stop_is_asked();) {
        const uint64_t spent = process_now() - began;
        time_outputs_step();
        if (spent >= (uint64_t)duration)
            return;
        usleep((wait < duration - spent ? wait : duration - spent) / 1000);
    }
}

static void summarise(const struct attached *attached, const char *here)
{
    struct attached_process *first = attached->processes.items;
    const struct collected_run *run = collector_run(attached->collector, first->member);
    const bool is_alone =
        attached->processes.count == 1 && !collector_missing(attached->collector)->list.count;
    run_summary_print(
        &(struct run_summary){.collector = attached->collector,
                              .loader = &shared.loader,
                              .program = run->source.run.pid,
                              .prefix = is_alone ? run->writer.prefix : attached->plan->prefix,
                              .name = attached_name(&first->attachment.process),
                              .ending = attached_ending(attached, first),
                              .folder = here,
                              .root = first->attachment.root,
                              .was_killed = run->has_died && !run->has_exec,
                              .is_brief = settings_is_quiet});
}

static struct error *prepare(const struct invocation *invocation, const char *here,
                             struct collector_plan *plan, struct attached *attached)
{
    TRY(settings_export());
    TRY(check_flags());
    TRY(time_outputs_prepare());
    for (size_t i = 0; i < invocation->count; i++)
        TRY(read_pid(invocation->operands[i], vector_extend(&attached->named, 1)));
    settings_set(OPTION_ALLOCATION_INTERVAL, "0", false);
    settings_set(OPTION_INUSE_INTERVAL, "0", false);
    TRY(settings_plan(here, plan));
    settings_set(OPTION_LIVE, "1", true);
    list_variables(attached->variables);
    attached->live_folder =
        intern_optional(attached->variables[OPTION_LIVE_DIR]) ? plan->folder : NULL;
    attached->triggers = (struct outside_triggers){
        .allocation = settings_value(OPTION_ALLOCATION_INTERVAL),
        .deallocation = settings_value(OPTION_DEALLOCATION_INTERVAL),
        .inuse = settings_value(OPTION_INUSE_INTERVAL),
        .time = settings_value(OPTION_TIME_INTERVAL),
    };
    attached->with_children = settings_value(OPTION_CHILDREN);
    attached->uses_pid = settings_value(OPTION_USE_PID);
    attached->deletes_earlier = settings_value(OPTION_CLEANUP);
    return NULL;
}

/* The profile has only what came since the attach. A process that had grown before gets a look at
 * its whole heap. */
static void inspect_whole_heap(const struct attached *attached)
{
    enum { LEAST_OLDER_BYTES = 8 << 20, ROWS = 5 };
    struct attached_process *first = attached->processes.items;
    if (first->older_bytes < LEAST_OLDER_BYTES || !attachment_is_current(&first->attachment))
        return;
    struct inspection inspection;
    struct error *error = inspector_run(intern_format("%d", first->attachment.process.pid),
                                        &(struct inspection_options){0}, &inspection);
    if (!error) {
        fputs("\nIts whole heap, with the blocks from before the attach, as 'heapsamp inspect' "
              "shows it:\n",
              stderr);
        inspection_print_text(&inspection, ROWS, stderr);
    }
    error_warn_of(error);
    inspector_free(&inspection);
}

static struct error *record(struct attached *attached, const char *here)
{
    /* A script's background job starts with SIGINT ignored, and must still be able to detach. */
    signal(SIGINT, SIG_DFL);
    stop_listen();
    /* A time profile would go on for as long as the scan takes. */
    attached->scans =
        settings_is_given(OPTION_REACH) ? settings_value(OPTION_REACH) : !time_outputs_are_asked();
    TRY(attached_start(attached));
    if (!settings_is_quiet)
        announce(attached);
    collect_until_stopped(attached);
    struct error *error = attached_finish(attached);
    time_outputs_write(attached->processes.items->attachment.process.pid);
    summarise(attached, here);
    if (!settings_is_quiet)
        time_outputs_summarise();
    if (!settings_is_quiet && !error && attached->scans && duration)
        inspect_whole_heap(attached);
    return error;
}

static struct error *run(struct invocation *invocation)
{
    char buffer[PATH_MAX];
    const char *here = getcwd(buffer, sizeof(buffer));
    struct collector_plan plan = {0};
    struct attached attached = {.plan = &plan,
                                .loader = &shared.loader,
                                .trusts_seccomp = trusts_seccomp,
                                .is_stopping = stop_is_asked,
                                .time_variable = time_outputs_variable};
    struct error *error = prepare(invocation, here, &plan, &attached) ?: record(&attached, here);
    attached_free(&attached);
    time_outputs_free();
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
    .operands = "PID...",
    .summary = "Profile a process that is already running",
    .description =
        "Loads the profiler into a process that was started without it, and into its\n"
        "descendants, present and future. It gathers snapshots as run does, and watch,\n"
        "dump and serve work meanwhile. After --duration, or at Ctrl-C, it restores the\n"
        "processes and prints the leaks on stderr.\n"
        "A scan at the end tells which new blocks are lost, and what holds the rest.\n"
        "Older blocks have no stacks, and are shown by type and holder. There is no\n"
        "signal trigger. It needs the permission to use ptrace.",
    .example = "sudo heapsamp attach 4242 --duration 10m\n"
               "sudo heapsamp attach 4242 --duration 30 --wall wall.pb.gz\n"
               "heapsamp leaks heap",
    .flags = {flags, settings_option_flags, time_outputs_flags, settings_flags, blame_flags},
    .common = {"duration", "output", "children", "cpu", "wall"},
    .is_unlisted = is_refused,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run,
};
