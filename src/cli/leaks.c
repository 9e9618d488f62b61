#include "cli/shared_flags.h"
#include "common/units.h"
#include "series/series_load.h"
#include "util/readable.h"
#include "view/json/leaks_json.h"
#include "view/text/leaks_text.h"

enum { DEFAULT_ROWS = 10, MOST_QUIET_RUNS = 10 };

static bool json;
static size_t limit = SIZE_MAX, callers = 5;
static int64_t most_bytes = -1;

static struct error *set_most_bytes(const char *value)
{
    if (!units_parse_size(value, &most_bytes) || most_bytes < 0)
        return error_new("'%s' is not a size such as 0, 4096 or 10M", value);
    return NULL;
}

static const struct flag flags[] = {
    {"fail-above", 0, "SIZE", "Exit with status 1 if a process leaked more than this in all.",
     .parse = set_most_bytes},
    {"suppressions", 0, "FILE",
     "Leave out stacks that match a leak:PATTERN line, as in LeakSanitizer. May be repeated.",
     .parse = add_suppressions},
    {"limit", 'n', "N", "Show N leaks; 0 shows every site. Default: 10, and all with --json.",
     .count = &limit},
    {"callers", 0, "N",
     "Show N callers under each leak; 0 shows every site's whole stack. Default: 5.",
     .count = &callers},
    {"json", 0, NULL, "Print JSON, in bytes and seconds.", .on = &json},
    {0},
};

static bool has_news(const struct leaks *leaks)
{
    return leaks->counts[VERDICT_LEAK] || leaks->memory_cause > RESIDENT_TRACKED;
}

/* With nothing to report anywhere, the run to show is the one with the most memory. */
static size_t worst_run(const struct series_list *list, const struct leaks *leaks)
{
    size_t worst = 0;
    for (size_t i = 1; i < list->count; i++) {
        int64_t live = list->items[i].points.items[leaks[i].point].live_bytes;
        int order =
            COMPARE(leaks[i].leaked_bytes, leaks[worst].leaked_bytes)
                ?: COMPARE(live, list->items[worst].points.items[leaks[worst].point].live_bytes);
        worst = order > 0 ? i : worst;
    }
    return worst;
}

static void print_text(const struct series_list *list, const struct leaks *leaks)
{
    struct leaks_text_options options = {limit == SIZE_MAX ? DEFAULT_ROWS : limit, callers};
    size_t worst = worst_run(list, leaks), quiet = 0;
    if (list->count > 1)
        printf("These files are from %zu processes or runs, each judged alone.\n\n", list->count);
    leaks_text_print(&list->items[worst], &leaks[worst], options, stdout);
    for (size_t i = 0; i < list->count; i++) {
        if (i != worst && (has_news(&leaks[i]) || !limit)) {
            fputs("\n----\n\n", stdout);
            leaks_text_print(&list->items[i], &leaks[i], options, stdout);
        }
    }
    for (size_t i = 0; i < list->count && limit; i++) {
        if (i == worst || has_news(&leaks[i]) || ++quiet > MOST_QUIET_RUNS)
            continue;
        fputs(quiet == 1 ? "\nNo leak found in:\n  " : "  ", stdout);
        leaks_text_title(&list->items[i], stdout);
    }
    if (quiet > MOST_QUIET_RUNS)
        printf("  and %zu more\n", quiet - MOST_QUIET_RUNS);
}

static struct error *run(struct invocation *invocation)
{
    struct series_list list;
    TRY(series_load_all(&shared.loader, invocation->operands, invocation->count, &list));
    struct leaks *leaks = memory_zeroed(list.count, sizeof(*leaks));
    for (size_t i = 0; i < list.count; i++)
        leaks_analyze(&list.items[i], &shared.suppressions, &leaks[i]);
    if (json)
        leaks_json_print(list.items, leaks, list.count, limit == SIZE_MAX ? 0 : limit, stdout);
    else
        print_text(&list, leaks);
    double leaked = leaks[worst_run(&list, leaks)].leaked_bytes;
    if (most_bytes >= 0 && leaked > (double)most_bytes) {
        fflush(stdout);
        error_print(error_new("%s leaked, which is above the limit of %s",
                              readable_bytes(leaked).text,
                              readable_bytes((double)most_bytes).text));
        invocation->status = STATUS_LIMIT_PASSED;
    }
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
        "Gives each site a verdict: leak, plateau, steady, transient or unsure. It uses\n"
        "the trend across snapshots and the ages of live blocks, and blames the caller\n"
        "of an allocator's wrapper. A prefix covers the children of its process too, and\n"
        "a folder every snapshot in it. About 20 snapshots give the best answer.",
    .example = "HEAPPROFILE=heap HEAP_PROFILE_TIME_INTERVAL=30 LD_PRELOAD=libheapsamp.so ./app\n"
               "heapsamp leaks heap\n"
               "heapsamp leaks heap --fail-above 1M --suppressions lsan.supp",
    .flags = {flags, blame_flags, load_flags},
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run,
};
