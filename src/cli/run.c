#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "common/options.h"
#include "process/child.h"
#include "process/find.h"
#include "process/inspect.h"
#include "process/preload.h"
#include "symbol/find/system_package.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"
#include "view/text/name_notes.h"
#include "view/text/run_summary.h"

#define DEFAULT_PREFIX "heap"
#define NOT_GIVEN SIZE_MAX

enum { DEFAULT_SNAPSHOTS = 32 };

static const char *allocator;
static size_t snapshots = NOT_GIVEN;
static bool is_quiet;

static const struct flag flags[] = {
    {"allocator", 0, "NAME", "Run on jemalloc, tcmalloc, mimalloc, or the library at this path.",
     .text = &allocator},
    {"snapshots", 0, "N",
     "How many snapshots to gather of each process, spread over its life. The default is 32, or 0 "
     "with --time-interval.",
     .count = &snapshots},
    {"quiet", 'q', NULL, "Print no summary.", .on = &is_quiet},
    {0},
};

/* A flag for each variable. */
static struct flag option_flags[OPTION_COUNT + 1];
static const char *option_texts[OPTION_COUNT];
static int option_toggles[OPTION_COUNT];

static __attribute__((constructor)) void make_option_flags(void)
{
    static const char *const values[] = {
        [OPTION_IS_PATH] = "DIR",      [OPTION_IS_SIZE] = "SIZE",
        [OPTION_IS_TIME] = "TIME",     [OPTION_IS_SIGNAL] = "NAME",
        [OPTION_IS_LEVEL] = "N",       [OPTION_IS_COUNT] = "N",
        [OPTION_IS_DEPTH] = "N",       [OPTION_IS_SAMPLE_INTERVAL] = "SIZE",
        [OPTION_IS_UNWINDER] = "NAME", [OPTION_IS_AUTO_TIME] = "TIME",
    };
    static char helps[OPTION_COUNT][160];
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        snprintf(helps[id], sizeof(helps[id]), "%c%s (%s).", toupper(*spec->help), spec->help + 1,
                 spec->variable);
        option_flags[id] =
            (struct flag){.name = spec->flag, .value = values[spec->kind], .help = helps[id]};
        option_toggles[id] = -1;
        if (spec->kind == OPTION_IS_BOOLEAN)
            option_flags[id].toggle = &option_toggles[id];
        else
            option_flags[id].text = &option_texts[id];
    }
    option_flags[OPTION_PREFIX].letter = 'o';
    option_flags[OPTION_PREFIX].value = "PREFIX";
}

static void set_option(enum option_id id, const char *text, bool overwrite)
{
    setenv(options_table[id].variable, text, overwrite);
}

/* As the shim will read it. */
static int64_t option_value(enum option_id id)
{
    const struct option_spec *spec = &options_table[id];
    int64_t value;
    if (!options_parse(spec, getenv(spec->variable) ?: spec->fallback, &value))
        options_parse(spec, spec->fallback, &value);
    return value;
}

static struct error *export_flags(void)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        const char *text = option_toggles[id] < 0 ? option_texts[id]
                           : option_toggles[id]   ? "1"
                                                  : "0";
        int64_t value;
        if (text && !options_parse(spec, text, &value))
            return error_new("--%s: '%s' should be %s", spec->flag, text, options_expected(spec));
        if (text)
            set_option(id, text, true);
    }
    set_option(OPTION_LIVE, "1", option_toggles[OPTION_LIVE] < 0);
    set_option(OPTION_REACH, "1", false);
    set_option(OPTION_VERBOSE, "-1", false);
    unsetenv(OPTIONS_ROOT_VARIABLE);
    return NULL;
}

static const char *absolute(const char *path, const char *folder)
{
    while (text_starts_with(path, "./"))
        path += 2;
    if (*path == '/' || !folder)
        return intern(path);
    return intern_format("%s%s%s", folder, folder[1] ? "/" : "", path);
}

/* Whether no other `heapsamp run` has the prefix. The claim is a lock on one byte of its folder,
 * which leaves no file behind, and lasts as long as `folder` is open. */
static bool claim(int folder, const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = map_hash(hash + (unsigned char)*name);
    struct flock lock = {.l_type = F_RDLCK, .l_start = hash % INT32_MAX, .l_len = 1};
    fcntl(folder, F_OFD_SETLK, &lock);
    lock.l_type = F_WRLCK;
    return fcntl(folder, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK;
}

static struct error *choose_prefix(const char *here, struct collector_plan *plan)
{
    const char *given =
        intern_optional(getenv(options_table[OPTION_PREFIX].variable)) ?: DEFAULT_PREFIX;
    const char *prefix = absolute(given, here);
    if (text_ends_with(prefix, "/"))
        prefix = intern_format("%s" DEFAULT_PREFIX, prefix);
    const char *name = text_basename(prefix), *folder = intern_bytes(prefix, name - prefix);
    if (access(folder, W_OK | X_OK) != 0)
        return error_new("cannot write snapshots to %s: %s; choose another place with -o",
                         *folder ? folder : "this folder", strerror(errno));
    if (!claim(open(folder, O_RDONLY | O_CLOEXEC), name) && !option_value(OPTION_USE_PID)) {
        error_warn("another heapsamp run is using %s, so this one adds _PID to it", given);
        set_option(OPTION_USE_PID, "1", true);
    }
    plan->prefix = prefix;
    set_option(OPTION_PREFIX, prefix, true);
    return NULL;
}

static void plan_snapshots(const char *here, struct collector_plan *plan)
{
    plan->folder = absolute(find_folder(NULL), here);
    if (getenv(options_table[OPTION_LIVE_DIR].variable))
        set_option(OPTION_LIVE_DIR, plan->folder, true);
    plan->most_kept = option_value(OPTION_KEEP);
    plan->snapshots = snapshots != NOT_GIVEN               ? snapshots
                      : option_value(OPTION_TIME_INTERVAL) ? 0
                                                           : DEFAULT_SNAPSHOTS;
    if (plan->snapshots && plan->most_kept > plan->snapshots && snapshots == NOT_GIVEN)
        plan->snapshots = plan->most_kept;
    /* The shim's own triggers would add files without end. */
    if (plan->snapshots && option_value(OPTION_LIVE) && access(plan->folder, W_OK) == 0) {
        set_option(OPTION_ALLOCATION_INTERVAL, "0", false);
        set_option(OPTION_INUSE_INTERVAL, "0", false);
    }
    plan->mark = intern_format("%d:%" PRIu64, getpid(), process_clock(CLOCK_REALTIME));
    setenv(COLLECTOR_MARK_VARIABLE, plan->mark, true);
}

static const char *prepare_for(const char *command)
{
    struct inspection inspection = inspect_command(command);
    if (inspection.obstacle)
        error_warn("%s", inspection.obstacle);
    if (inspection.uses_address_sanitizer)
        setenv("ASAN_OPTIONS",
               intern_format("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: ""), true);
    return inspection.obstacle;
}

static struct error *run(struct invocation *invocation)
{
    child_reserve_streams();
    char buffer[PATH_MAX];
    const char *here = getcwd(buffer, sizeof(buffer));
    struct collector_plan plan = {0};
    TRY(export_flags());
    TRY(preload_set(allocator));
    TRY(choose_prefix(here, &plan));
    plan_snapshots(here, &plan);
    struct run_summary summary = {.loader = &shared.loader,
                                  .name = invocation->operands[0],
                                  .folder = here,
                                  .is_brief = is_quiet};
    summary.obstacle = prepare_for(summary.name);

    struct error *error = child_start(invocation->operands, &plan.program, &invocation->status);
    if (error) {
        error_print(error);
        return NULL;
    }
    struct collector *collector = collector_new(&plan);
    while (!child_wait(collector_step(collector), collector_before_signal, collector))
        continue;
    summary.ending = child_ending();
    collector_finish(collector, intern_format("The program %s", summary.ending));

    child_allow_interrupts();
    summary.collector = collector;
    summary.prefix = plan.prefix;
    summary.program = plan.program;
    summary.was_killed = child_was_killed();
    run_summary_print(&summary);
    name_notes_print(system_package_of); /* Passing on a signal ends the tool. */
    collector_free(collector);
    invocation->status = child_pass_on_ending();
    return NULL;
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
               "heapsamp run -o /var/tmp/build --allocator jemalloc -- make",
    .flags = {option_flags, flags, blame_flags},
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .runs_program = true,
    .run = run,
};
