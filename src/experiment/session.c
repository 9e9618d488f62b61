#include "experiment/session.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "codec/coz/coz.h"
#include "common/units.h"
#include "process/child.h"
#include "process/preflight.h"
#include "process/preload.h"
#include "process/process.h"
#include "util/intern.h"
#include "util/readable.h"

#define LIBRARY_NAME "libheapsamp-causal.so"

/* For the program to end by itself once it has been asked to. */
#define GRACE (5 * NANOSECONDS_PER_SECOND)

struct session {
    const struct session_plan *plan;
    struct coz_profile *profile;
    struct monitor monitor;
    FILE *stream;
    bool was_absent, was_empty, has_written;
    uint64_t unix_time, runtime;
};

static struct error *open_output(struct session *session)
{
    const struct session_plan *plan = session->plan;
    struct stat status;
    session->was_absent = lstat(plan->path, &status) != 0;
    session->was_empty = stat(plan->path, &status) != 0 || !status.st_size;
    if (plan->appends && !session->was_empty) {
        TRY(coz_read_file(plan->path, session->profile));
        if (session->profile->experiments.count &&
            session->profile->is_of_allocations != plan->selects_allocations)
            return error_new("%s was recorded %s --allocations, so this run cannot be added to it",
                             plan->path, plan->selects_allocations ? "without" : "with");
    }
    session->stream = fopen(plan->path, "ae");
    if (!session->stream)
        return error_new("%s: cannot write: %s; choose another place with -o", plan->path,
                         strerror(errno));
    session->profile->source = intern(plan->path);
    session->profile->is_of_allocations = plan->selects_allocations;
    return NULL;
}

static void begin_writing(struct session *session)
{
    if (session->has_written)
        return;
    session->has_written = true;
    /* The last line of an earlier run may lack its end. */
    if (!session->was_empty && (session->plan->appends || ftruncate(fileno(session->stream), 0)))
        fputc('\n', session->stream);
    coz_write_startup(session->profile, session->unix_time, session->stream);
}

static void experiment_to_the_end(struct session *session)
{
    const struct session_plan *plan = session->plan;
    struct coz_profile *profile = session->profile;
    struct schedule schedule = {.fixed_percent = plan->fixed_percent,
                                .length = plan->experiment_length};
    uint64_t start = process_now();
    session->unix_time = process_clock(CLOCK_REALTIME);
    session->monitor.deadline = plan->duration ? start + plan->duration : 0;
    while (schedule_run_next(&schedule, &session->monitor, profile)) {
        begin_writing(session);
        coz_write_experiment(profile, &profile->experiments.items[profile->experiments.count - 1],
                             session->stream);
        fflush(session->stream);
    }
    schedule_free(&schedule);
    monitor_drain(&session->monitor);
    session->runtime = process_now() - start;
}

static void write_totals(struct session *session)
{
    struct coz_profile *profile = session->profile;
    const struct line_table *table = &session->monitor.table;
    size_t first = profile->samples.count;
    vector_extend(&profile->samples, 0);
    for (size_t i = 0; i < table->lines.count; i++)
        if (table->lines.items[i].count > 0)
            vector_push(&profile->samples, table->lines.items[i]);
    profile->runtime += (double)session->runtime;
    begin_writing(session);
    coz_write_totals((double)session->runtime, profile->samples.items + first,
                     profile->samples.count - first, session->stream);
}

static void stop_program(struct monitor *monitor, pid_t program)
{
    monitor->deadline = 0;
    kill(program, SIGTERM);
    if (!monitor_wait(monitor, GRACE))
        return;
    kill(program, SIGKILL);
    monitor_wait(monitor, GRACE);
}

static const char *why_no_line(const struct session *session)
{
    const struct scope *scope = &session->plan->scope;
    if (scope->sources.own.count && !scope->fixed_lines.count)
        return "no sample was in a file that --source-scope matches; a library needs its debug "
               "information, and libc and other runtimes must be named as modules";
    if (!session->monitor.table.has_met_source)
        return "no sample was in your own code with line numbers; build it with -g, and name an "
               "installed library with --source-scope";
    if (scope->fixed_lines.count)
        return "no sample was in the line of --fixed-line; it may be cold, or have no code";
    return session->plan->selects_allocations
               ? "no sample was in malloc or free for your own code, so allocation costs it little"
               : "no sample was in your own code; name other sources with --source-scope";
}

static const char *why_no_experiment(const struct session *session)
{
    const struct monitor *monitor = &session->monitor;
    if (!monitor->region->process_count)
        return "the program did not load " LIBRARY_NAME "; is it static, or set-user-ID?";
    if (!monitor_point_count(monitor))
        return "the program reached no progress point; put COZ_PROGRESS from coz.h where it "
               "finishes a piece of work, or run it in a loop with --end-to-end";
    double most = 0;
    for (size_t i = 0; i < monitor->table.lines.count; i++)
        most = fmax(most, monitor->table.lines.items[i].count);
    if (most < SCHEDULE_LEAST_SAMPLES && session->runtime > 2 * session->plan->experiment_length)
        return most ? "no line had samples enough to be tried; run it for longer"
                    : why_no_line(session);
    return intern_format("in %s the program did not reach its progress points often enough; run "
                         "it for longer, or mark smaller pieces of work",
                         readable_seconds((double)session->runtime / NANOSECONDS_PER_SECOND).text);
}

static void warn_of_gaps(const struct session *session)
{
    const struct causal_region *region = session->monitor.region;
    if (!session->has_written)
        error_warn("no experiment was run%s: %s",
                   session->was_empty ? ""
                                      : intern_format(", and %s is unchanged", session->plan->path),
                   why_no_experiment(session));
    if (region->refused_points)
        error_warn("only the first %d progress points were followed", CAUSAL_MAX_POINTS);
    if (region->failed_timers)
        error_warn("%u of the threads went unsampled for lack of a timer or a signal stack; see "
                   "ulimit -i and -v",
                   region->failed_timers);
    if (region->confined_processes)
        error_warn(
            "sampling ended early in a process whose seccomp filter forbids signal handlers");
}

static const char *command_of(char *const *words)
{
    const char *command = intern(*words);
    while (*++words)
        command = intern_format("%s %s", command, *words);
    return command;
}

static struct error *run_program(struct session *session, char *const *words,
                                 enum session_ending *ending, int *status)
{
    const struct session_plan *plan = session->plan;
    struct monitor *monitor = &session->monitor;
    TRY(monitor_open(monitor, &plan->scope,
                     symbolizer_new(plan->binary_folders, plan->binary_folder_count)));
    monitor->region->selects_allocations = plan->selects_allocations;
    monitor->region->counts_exits = plan->counts_exits;
    session->profile->command = command_of(words);
    preflight_prepare(words[0]);
    pid_t program;
    struct error *error = child_start(words, &program, status);
    if (error) {
        error_print(error);
        return NULL;
    }
    experiment_to_the_end(session);
    *ending = monitor->has_ended ? SESSION_PROGRAM_ENDED : SESSION_STOPPED_PROGRAM;
    if (!monitor->has_ended)
        stop_program(monitor, program);
    warn_of_gaps(session);
    if (session->has_written || session->was_empty)
        write_totals(session);
    return NULL;
}

struct error *session_run(const struct session_plan *plan, char *const *words,
                          struct coz_profile *profile, enum session_ending *ending, int *status)
{
    struct session session = {.plan = plan, .profile = profile};
    *ending = SESSION_NEVER_STARTED;
    TRY(preload_set_library(LIBRARY_NAME, NULL));
    TRY(open_output(&session));
    struct error *error = run_program(&session, words, ending, status);
    monitor_close(&session.monitor);
    bool has_failed = fflush(session.stream) != 0 || ferror(session.stream);
    if (has_failed && !error)
        error = error_new("%s: cannot write: %s", plan->path, strerror(errno));
    fclose(session.stream);
    if (session.was_absent && !session.has_written)
        unlink(plan->path);
    return error;
}
