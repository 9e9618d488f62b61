#include "cli/gating.h"
#include "cli/shared_flags.h"
#include "series/series_load.h"
#include "util/intern.h"
#include "util/readable.h"
#include "view/ci/answers.h"
#include "view/json/leaks_json.h"
#include "view/run_sentences.h"
#include "view/text/workers_text.h"

enum { DEFAULT_ROWS = 10 };

static bool allows_blind;
static struct leaks_options analysis = {.suppressions = &shared.suppressions};
static size_t limit = SIZE_MAX, callers = 5;

static struct error *set_only(const char *value)
{
    analysis.only_lost = true;
    return strcmp(value, "lost") == 0 ? NULL
                                      : error_new("'%s' is not lost, the only choice", value);
}

static const struct flag flags[] = {
    {"only", 0, "lost", "Show, and let --fail-above count, only what a scan proved lost.",
     .parse = set_only},
    {"fail-above", 0, "SIZE",
     "Exit with status 1 if a process leaked or grew by more than this in all, or if the run "
     "cannot tell.",
     .parse = gating_set_limit},
    {"allow-blind", 0, NULL,
     "Let --fail-above pass in spite of unseen growth, a process that was not profiled, an "
     "allocator that is not hooked, a crash, or a skipped scan.",
     .on = &allows_blind},
    {"suppressions", 0, "FILE",
     "Leave out stacks that match a leak:PATTERN line, as in LeakSanitizer. May be repeated.",
     .parse = add_suppressions},
    {"limit", 'n', "N", "Show N leaks; 0 shows every site. Default: 10, and all with --json.",
     .count = &limit},
    {"callers", 0, "N",
     "Show N callers under each leak; 0 shows every site's whole stack. Default: 5.",
     .count = &callers},
    {0},
};

static void print_text(const struct series_list *list, const struct leaks *leaks)
{
    struct leaks_text_options options = {limit == SIZE_MAX ? DEFAULT_ROWS : limit, callers};
    workers_text_print(list, leaks, options, stdout);
}

/* Why the run that does worst fails, or NULL if all pass. */
static struct error *check_gate(const struct series_list *list, const struct leaks *leaks)
{
    struct gate worst = {.outcome = GATE_PASSED};
    size_t run = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct gate gate =
            gate_check(&list->items[i], &leaks[i], gating_limit.amount, allows_blind);
        if ((COMPARE(gate.outcome, worst.outcome) ?: COMPARE(gate.bytes, worst.bytes)) > 0) {
            worst = gate;
            run = i;
        }
    }
    if (worst.outcome != GATE_ABOVE && list->missing.count && (!allows_blind || !list->count))
        return error_new("cannot tell what leaked: %s%s",
                         sentence_of_missing_process(list->missing.items),
                         list->count ? "; --allow-blind accepts that" : "");
    if (worst.outcome == GATE_PASSED)
        return NULL;
    const struct series *series = &list->items[run];
    struct error *error =
        error_new("%s", sentence_of_gate(series, &leaks[run], worst, gating_limit.amount));
    return list->count > 1 ? error_context(error, "%s", series_last_point(series)->source) : error;
}

static void print_for_ci(const struct series_list *list, const struct leaks *leaks,
                         const struct error *failure)
{
    struct ci_report report = {.command = "leaks",
                               .failure = failure ? intern(error_message(failure)) : NULL};
    bool *is_above = NULL;
    if (gating_limit.amount >= 0) {
        report.gate = intern_format("no process leaked or grew by more than %s",
                                    readable_bytes(gating_limit.amount).text);
        is_above = memory_zeroed(list->count, sizeof(*is_above));
    }
    for (size_t i = 0; is_above && i < list->count; i++)
        is_above[i] =
            gate_check(&list->items[i], &leaks[i], gating_limit.amount, allows_blind).outcome ==
            GATE_ABOVE;
    ci_add_leaks(&report, list, leaks, is_above, limit == SIZE_MAX ? DEFAULT_ROWS : limit, callers);
    gating_print(&report, stdout);
    free(is_above);
}

static struct error *run(struct invocation *invocation)
{
    if (gating_limit.is_percent)
        return error_new("--fail-above takes a share only in a diff; give a size such as 1M");
    struct series_list list;
    TRY(series_load_any(&shared.loader, invocation->operands, invocation->count, &list));
    struct leaks *leaks = memory_zeroed(list.count, sizeof(*leaks));
    for (size_t i = 0; i < list.count; i++)
        leaks_analyze(&list.items[i], analysis, &leaks[i]);
    struct error *failure = gating_limit.amount >= 0 ? check_gate(&list, leaks) : NULL;
    if (gating_format() == FORMAT_JSON)
        leaks_json_print(&list, leaks, limit == SIZE_MAX ? 0 : limit, stdout);
    else if (gating_format() == FORMAT_TEXT)
        print_text(&list, leaks);
    else
        print_for_ci(&list, leaks, failure);
    gating_fail(failure, invocation);
    for (size_t i = 0; i < list.count; i++)
        leaks_free(&leaks[i]);
    free(leaks);
    series_list_free(&list);
    return NULL;
}

const struct command leaks_command = {
    .name = "leaks",
    .operands = "PREFIX|FILE...",
    .summary = "Say which sites leak, from the snapshots of a whole run",
    .description =
        "Gives each line of your code a verdict: leak, growing, unsure, plateau, steady\n"
        "or transient. It uses the scan for lost blocks, the trend across snapshots and\n"
        "the ages of live blocks. A prefix covers the children of its process too, and\n"
        "a folder every snapshot in it. About 20 snapshots give the best answer.",
    .example = "HEAPPROFILE=heap HEAP_PROFILE_TIME_INTERVAL=30 LD_PRELOAD=libheapsamp.so ./app\n"
               "heapsamp leaks heap\n"
               "heapsamp leaks heap --fail-above 1M --suppressions lsan.supp",
    .flags = {flags, format_flags, blame_flags, load_flags},
    .common = {"only", "fail-above", "suppressions", "limit", "format", "own", "binary-dir"},
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run,
};
