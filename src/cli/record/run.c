#include <unistd.h>

#include "cli/record/pytest.h"
#include "cli/record/settings.h"
#include "cli/record/time_outputs.h"
#include "cli/shared_flags.h"
#include "common/units.h"
#include "process/child.h"
#include "process/gatherer.h"
#include "process/preflight.h"
#include "process/preload.h"
#include "symbol/find/system_package.h"
#include "util/intern.h"
#include "util/text.h"
#include "view/text/name_notes.h"
#include "view/text/run_summary.h"

static const char *allocator;
static bool has_pytest;

#define LONGEST_STAY_IN_SCRIPT (30 * NANOSECONDS_PER_SECOND)

static int stays = -1;
static int64_t longest_stay = -1;

static struct error *parse_stay(const char *text)
{
    return settings_parse_time(text, &longest_stay);
}

static const struct flag flags[] = {
    {"stay", 0, NULL,
     "When the program has exited, go on until all its descendants have. By default, run stays "
     "only with a program that makes itself a daemon.",
     .toggle = &stays},
    {"stay-for", 0, "TIME",
     "Stay at most this long, and leave the rest running. The default is 30 s in a script, and no "
     "limit at a terminal's prompt or with --stay.",
     .parse = parse_stay},
    {"allocator", 0, "NAME", "Run on jemalloc, tcmalloc, mimalloc, or the library at this path.",
     .text = &allocator},
    {"pytest", 0, NULL,
     "Give the pytest that the program starts the markers limit_memory and limit_leaks.",
     .on = &has_pytest},
    {0},
};

struct job {
    struct collector_plan plan;
    struct run_summary summary;
};

/* A script may be waiting to go on to the line that stops the daemon. Only a shell's prompt gives a
 * command both a terminal and a process group of its own. */
static int64_t choose_stay(pid_t wrapper)
{
    return longest_stay >= 0 ? longest_stay
           : stays > 0 || (getpgid(wrapper) == wrapper && getsid(wrapper) != wrapper &&
                           isatty(STDERR_FILENO))
               ? INT64_MAX
               : (int64_t)LONGEST_STAY_IN_SCRIPT;
}

static void stay_with_daemon(struct collector *collector, const char *name, int64_t longest)
{
    pid_t daemon = collector_find_daemon(collector, stays > 0);
    if (gatherer_stay_with(daemon) && !settings_is_quiet)
        fprintf(stderr,
                "heapsamp: %s has %s %d; staying until that ends%s, and passing signals to it\n",
                text_printable(name), stays > 0 ? "left process" : "become the daemon", daemon,
                longest == INT64_MAX ? ""
                                     : intern_format(" or for %g s (see --stay)",
                                                     (double)longest / NANOSECONDS_PER_SECOND));
    for (const uint64_t deadline = process_now() + (uint64_t)longest;
         gatherer_stay_with(process_now() < deadline ? daemon : 0);
         daemon = collector_find_daemon(collector, stays > 0)) {
        gatherer_wait(collector_step(collector), collector_before_signal, collector);
        time_outputs_step();
    }
}

static void gather(void *context)
{
    const struct collector_plan *plan = &((struct job *)context)->plan;
    struct run_summary *summary = &((struct job *)context)->summary;
    struct collector *collector = collector_new(plan);
    const struct gatherer_ending *ending;
    while (!(ending = gatherer_wait(collector_step(collector), collector_before_signal, collector)))
        time_outputs_step();
    if (stays && ending->has_succeeded)
        stay_with_daemon(collector, summary->name, choose_stay(plan->wrapper));
    collector_finish(collector, intern_format("The program %s", ending->words));
    time_outputs_write(plan->program);

    gatherer_allow_interrupts();
    summary->collector = collector;
    summary->prefix = plan->prefix;
    summary->program = plan->program;
    summary->ending = ending->words;
    summary->was_killed = ending->was_killed;
    run_summary_print(summary);
    if (!settings_is_quiet)
        time_outputs_summarise();
    time_outputs_free();
    name_notes_print(system_package_of);
    collector_free(collector);
}

static struct error *run(struct invocation *invocation)
{
    child_reserve_streams();
    char buffer[PATH_MAX];
    const char *here = getcwd(buffer, sizeof(buffer));
    struct collector_plan plan = {.wrapper = getpid(), .opener = gatherer_open_memory};
    TRY(settings_export());
    if (has_pytest)
        TRY(pytest_prepare());
    /* The scan's record of every block would be much of a time profile. */
    settings_set(OPTION_REACH, time_outputs_are_asked() ? "0" : "1", false);
    settings_set(OPTION_ACCOUNT, "1", false);
    TRY(preload_set(allocator));
    TRY(settings_plan(here, &plan));
    plan.expects_children = settings_value(OPTION_CHILDREN);
    TRY(gatherer_prepare(&plan.bell));
    TRY(time_outputs_prepare());
    TRY(time_outputs_export(plan.folder));
    shared.loader.skips_libc = !time_outputs_are_asked();
    struct run_summary summary = {.loader = &shared.loader,
                                  .name = invocation->operands[0],
                                  .folder = here,
                                  .is_brief = settings_is_quiet};
    summary.why_unprofiled = preflight_prepare(summary.name);
    missing_note_strangers();

    struct error *error = child_start(invocation->operands, &plan.program, &invocation->status);
    if (error) {
        time_outputs_free();
        error_print(error);
        return NULL;
    }
    if (!gatherer_supervise(gather, &(struct job){plan, summary}))
        time_outputs_free();
    invocation->status = child_pass_on_ending();
    return NULL;
}

/* These flags work, but --help leaves them out, since most people want --cpu instead. */
static bool is_cpuprofile_flag(const struct flag *flag)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (flag == &settings_option_flags[id])
            return options_is_of_time(id);
    return false;
}

const struct command run_command = {
    .name = "run",
    .operands = "-- PROGRAM ARGUMENTS...",
    .summary = "Profile a program and summarise",
    .description =
        "Runs a program under the profiler, gathers snapshots of it and its children as\n"
        "heap.0001.heap and so on, and then prints the peak and the leaks on stderr.\n"
        "If a process is killed or crashes, its last state becomes a snapshot.\n"
        "Signals and the terminal pass through, and run ends as the program did.",
    .example = "heapsamp run -- ./server --port 8080\n"
               "heapsamp run --cpu cpu.pb.gz -- ./job\n"
               "heapsamp run --pytest -- python3 -m pytest\n"
               "heapsamp run -o /var/tmp/build --allocator jemalloc -- make",
    .flags = {settings_option_flags, flags, time_outputs_flags, settings_flags, blame_flags},
    .common = {"output", "allocator", "pytest", "cpu", "wall", "quiet"},
    .is_unlisted = is_cpuprofile_flag,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .runs_program = true,
    .run = run,
};
