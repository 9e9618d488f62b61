#include <fcntl.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "codec/coz/coz.h"
#include "experiment/session.h"
#include "process/child.h"
#include "util/intern.h"
#include "util/text.h"
#include "view/causal/causal_sentences.h"
#include "view/causal/causal_view.h"
#include "view/json/json.h"

enum { DEFAULT_LENGTH = 250000000, DEFAULT_ROWS = 20 };

static struct session_plan plan = {.fixed_percent = SCHEDULE_ANY_SPEEDUP};
static int64_t duration, experiment_length;
static const char *read_path;
static size_t most_rows = DEFAULT_ROWS;
static bool wants_json;

static struct error *add_source_scope(const char *value)
{
    char *pattern = memory_copy(value, strlen(value));
    for (char *wildcard; (wildcard = strchr(pattern, '%'));) /* Coz's wildcard. */
        *wildcard = '*';
    vector_push(&plan.scope.sources.own, intern(pattern));
    free(pattern);
    return NULL;
}

static struct error *add_fixed_line(const char *value)
{
    struct cursor file = cursor_of(value);
    uint32_t number = cursor_drop_line_number(&file);
    while (cursor_take(&file, "./"))
        continue;
    if (!number || cursor_done(file))
        return error_new("'%s' should be a file and a line, such as parser.c:120", value);
    vector_push(&plan.scope.fixed_lines, {intern_cursor(file), number});
    return NULL;
}

static struct error *set_fixed_speedup(const char *value)
{
    struct cursor digits = cursor_of(value);
    cursor_drop_suffix(&digits, "%");
    uint64_t percent;
    if (!cursor_unsigned(&digits, &percent) || !cursor_done(digits) || percent > 100)
        return error_new("'%s' should be a whole percentage from 0 to 100", value);
    plan.fixed_percent = (int)percent;
    return NULL;
}

static const struct flag flags[] = {
    {"output", 'o', "FILE", "Where to write the experiments; profile.coz by default.",
     .text = &plan.path},
    {"append", 0, NULL, "Add to the file's earlier runs, and rank them all.", .on = &plan.appends},
    {"allocations", 0, NULL,
     "Ask what would be gained, at least, if one site's malloc and free cost nothing.",
     .on = &plan.selects_allocations},
    {"source-scope", 0, "PATTERN",
     "Select only lines of the source files, folders or modules of this name or path. * and % "
     "stand for any text. May be repeated.",
     .parse = add_source_scope},
    {"fixed-line", 0, "FILE:LINE",
     "Select only this line, with all that it calls. May be repeated.", .parse = add_fixed_line},
    {"fixed-speedup", 0, "PERCENT", "Try only this speed-up, beside the baseline.",
     .parse = set_fixed_speedup},
    {"end-to-end", 0, NULL,
     "Count each exit of a process as progress: for a short program that is run in a loop.",
     .on = &plan.counts_exits},
    {"duration", 0, "TIME", "End the program with SIGTERM after this long, and exit with 0.",
     .positive_time = &duration},
    {"experiment-time", 0, "TIME",
     "The least length of an experiment; 250ms by default. Raise it if queues take long to fill "
     "or drain.",
     .positive_time = &experiment_length},
    {"binary-dir", 0, "DIR", "Look here first for debug files. May be repeated.",
     .list = &shared.loader.binary_folders},
    {"read", 0, "FILE", "Run nothing, and rank a saved file: Coz's own too.", .text = &read_path},
    {"limit", 'n', "N", "Show this many lines for each point; 20 by default, and 0 is all.",
     .count = &most_rows},
    {"json", 0, NULL, "Print every curve as JSON.", .on = &wants_json},
    {0},
};

static void print_ranking(const struct coz_profile *profile)
{
    struct gains gains;
    gains_analyze(profile, &gains);
    if (wants_json)
        json_print(causal_json(profile, &gains), stdout);
    else
        causal_text_print(profile, &gains, most_rows, stdout);
    fflush(stdout);
    struct causal_warnings warnings = causal_sentence_warnings(profile, &gains);
    for (const char **text = warnings.texts; *text; text++)
        error_warn("%s", *text);
    gains_free(&gains);
}

static struct error *rank_file(const struct invocation *invocation, struct coz_profile *profile)
{
    if (invocation->count || plan.path || plan.appends || plan.selects_allocations ||
        plan.counts_exits || plan.scope.fixed_lines.count || plan.scope.sources.own.count ||
        plan.fixed_percent != SCHEDULE_ANY_SPEEDUP || duration || experiment_length)
        return error_new("--read runs no program, so it takes only --json and --limit");
    TRY(coz_read_file(read_path, profile));
    print_ranking(profile);
    return NULL;
}

static struct error *complete_plan(const struct invocation *invocation)
{
    if (!invocation->count)
        return error_new("too few arguments; usage: heapsamp causal -- PROGRAM ARGUMENTS..., or "
                         "heapsamp causal --read FILE");
    if (text_ends_with(invocation->operands[0], ".coz"))
        return error_new("to rank a saved file, use heapsamp causal --read %s",
                         invocation->operands[0]);
    plan.path = plan.path ?: "profile.coz";
    if (strcmp(plan.path, "-") == 0)
        return error_new("-o needs a file: standard output is for the program and the ranking");
    if (plan.selects_allocations && plan.fixed_percent == SCHEDULE_ANY_SPEEDUP)
        plan.fixed_percent = 100;
    plan.duration = duration;
    plan.experiment_length = experiment_length ?: DEFAULT_LENGTH;
    plan.scope.rules = &shared.loader.blame_rules;
    plan.scope.skips_wrappers = plan.selects_allocations;
    plan.binary_folders = shared.loader.binary_folders.items;
    plan.binary_folder_count = shared.loader.binary_folders.count;
    return NULL;
}

static struct error *run_and_rank(struct invocation *invocation, struct coz_profile *profile)
{
    TRY(complete_plan(invocation));
    child_reserve_streams();
    /* Starting the program takes standard output from the tool. */
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    enum session_ending ending;
    struct error *error =
        session_run(&plan, invocation->operands, profile, &ending, &invocation->status);
    dup2(output, STDOUT_FILENO);
    close(output);
    if (ending == SESSION_NEVER_STARTED)
        return error;
    if (ending == SESSION_PROGRAM_ENDED)
        child_allow_interrupts();
    if (profile->experiments.count || wants_json)
        print_ranking(profile);
    if (ending == SESSION_PROGRAM_ENDED && !error)
        invocation->status = child_pass_on_ending();
    return error;
}

static struct error *run(struct invocation *invocation)
{
    struct coz_profile profile = {0};
    struct error *error =
        read_path ? rank_file(invocation, &profile) : run_and_rank(invocation, &profile);
    coz_profile_free(&profile);
    return error;
}

const struct command causal_command = {
    .name = "causal",
    .operands = "-- PROGRAM ARGUMENTS...",
    .summary = "Find the lines whose speed-up would make the program faster",
    .description =
        "Runs a program and tries virtual speed-ups of its source lines, as Coz does: it\n"
        "pauses the other threads while one runs the line. The effect is measured at the\n"
        "program's COZ_PROGRESS points, and between COZ_BEGIN and COZ_END. It writes\n"
        "Coz's format, prints the ranking, and ends as the program did. Build with -g.\n"
        "'heapsamp report profile.coz' plots the curves.",
    .example = "heapsamp causal --duration 90s -- ./server\n"
               "heapsamp causal --allocations -o churn.coz -- ./server\n"
               "heapsamp causal --read profile.coz --json",
    .flags = {flags, blame_flags},
    .common = {"output", "duration", "allocations", "source-scope", "end-to-end"},
    .most_operands = ANY_NUMBER,
    .runs_program = true,
    .run = run,
};
