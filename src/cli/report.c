#include "view/report/report.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "codec/coz/coz.h"
#include "profile/merge.h"
#include "series/series_load.h"
#include "util/output.h"
#include "util/text.h"
#include "view/causal/causal_view.h"

static const char *output_path = "report.html";
static struct report_options options = {.most_changes = REPORT_MOST_CHANGES,
                                        .filter = &shared.loader.filter,
                                        .blame_rules = &shared.loader.blame_rules};

static const struct flag flags[] = {
    {"output", 'o', "FILE", "Where to write; report.html by default, and - is standard output.",
     .text = &output_path},
    {"type", 0, "TYPE", "The sample type to show first.", .text = &options.type},
    {"suppressions", 0, "FILE", "Mark stacks that match a leak:PATTERN line as suppressed.",
     .parse = add_suppressions},
    {"source-dir", 0, "DIR", "Look here first for source files.", .text = &options.source_folder},
    {"no-source", 0, NULL, "Put no lines of source code in the page.", .on = &options.omits_source},
    {"max-changes", 0, "N",
     "Thin the timeline past N changes of live bytes, and leave out the call paths of healthy "
     "processes past N/10; 0 keeps all.",
     .count = &options.most_changes},
    {0},
};

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool names_one_input(const char *operand)
{
    return strcmp(operand, "-") == 0 || (access(operand, F_OK) == 0 && !is_folder(operand));
}

/* Frees the list. */
static struct error *write_runs(struct series_list *list, FILE *stream)
{
    struct leaks *leaks = memory_zeroed(list->count, sizeof(*leaks));
    for (size_t i = 0; i < list->count; i++)
        leaks_analyze(&list->items[i], (struct leaks_options){.suppressions = &shared.suppressions},
                      &leaks[i]);
    struct error *error = report_write_runs(list->items, leaks, list->count, &options, stream);
    for (size_t i = 0; i < list->count; i++)
        leaks_free(&leaks[i]);
    free(leaks);
    series_list_free(list);
    return error;
}

static struct error *write_snapshot(const struct profile *profile, FILE *stream)
{
    struct series series = {.keeps_tallies = true};
    loader_warn_of_drops(profile);
    TRY(series_add(&series, profile, 0));
    series_finish(&series, &shared.loader.blame_rules);
    struct series_list list = {0};
    vector_push(&list, series);
    return write_runs(&list, stream);
}

/* `sum` is the first operand's profile. */
static struct error *write_sum(const struct invocation *invocation, struct profile *sum,
                               FILE *stream)
{
    for (size_t i = 1; i < invocation->count; i++) {
        struct profile next;
        TRY(loader_read_file(&shared.loader, invocation->operands[i], &next));
        struct error *error = merge_add(sum, &next);
        profile_free(&next);
        TRY(error);
    }
    struct blame *blame = blame_new(sum, &shared.loader.blame_rules);
    struct error *error = report_write_profile(sum, blame, &options, stream);
    blame_free(blame);
    return error;
}

static struct error *write_series(const struct invocation *invocation, FILE *stream)
{
    struct series_list list;
    shared.loader.keeps_tallies = true;
    TRY(series_load_all(&shared.loader, invocation->operands, invocation->count, &list));
    return write_runs(&list, stream);
}

/* The first input decides: heap profiles make a run, and others are summed. */
static struct error *write_report(const struct invocation *invocation, FILE *stream)
{
    const char *first = invocation->operands[0];
    if (coz_is_file(first))
        return causal_page_write(invocation->operands, invocation->count, stream);
    if (!names_one_input(first))
        return write_series(invocation, stream);
    struct profile profile;
    struct error *error = loader_read_file(&shared.loader, first, &profile);
    struct stat status;
    bool can_read_again =
        strcmp(first, "-") != 0 && !stat(first, &status) && S_ISREG(status.st_mode);
    if (can_read_again && (error || (invocation->count > 1 && profile_is_of_memory(&profile)))) {
        error_free(error);
        profile_free(&profile);
        return write_series(invocation, stream);
    }
    if (!error && invocation->count == 1 && profile.snapshot.version)
        error = write_snapshot(&profile, stream);
    else if (!error)
        error = write_sum(invocation, &profile, stream);
    profile_free(&profile);
    return error;
}

static struct error *run(struct invocation *invocation)
{
    if (text_ends_with(output_path, ".heap"))
        return error_new("-o %s would put a page in place of a snapshot; give a name such as "
                         "report.html",
                         output_path);
    if (options.source_folder && !is_folder(options.source_folder))
        return error_new("--source-dir: %s is not a folder", options.source_folder);
    struct output output;
    TRY(output_open(output_path, &output));
    struct error *error = write_report(invocation, output.stream);
    if (error) {
        /* The fault is an input's, so the message should not begin with the output's name. */
        error_free(output_finish(&output, error_new("abandoned")));
        return error;
    }
    TRY(output_finish(&output, NULL));
    if (strcmp(output_path, "-") != 0 && isatty(STDERR_FILENO))
        fprintf(stderr, "heapsamp: wrote %s; open it in a browser\n", text_printable(output_path));
    return NULL;
}

const struct command report_command = {
    .name = "report",
    .operands = "PREFIX|FILE... [-o FILE]",
    .summary = "Write one HTML page: verdicts, timeline, flame graph and table",
    .description =
        "Writes a page that opens offline in any browser. A run's snapshots give verdicts\n"
        "and a timeline for each of its processes. Any other profile, such as a CPU\n"
        "profile, gives the flame graph and the table, and several of those are summed.\n"
        "A causal profile gives a plot for each line. The input - is standard input.",
    .example = "heapsamp report heap -o report.html\n"
               "heapsamp report app.cpuprofile -o cpu.html",
    .flags = {flags, blame_flags, load_flags},
    .common = {"output", "no-source", "binary-dir"},
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run,
};
