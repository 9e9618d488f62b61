#include "cli/table.h"

#include "cli/gating.h"
#include "cli/shared_flags.h"
#include "util/intern.h"
#include "util/output.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/ci/answers.h"
#include "view/run_sentences.h"

enum { DEFAULT_ROWS = 10 };

static const char *type_name;
static size_t limit = SIZE_MAX, callers = 5;

static enum group_key group_key;

const struct flag table_flags[] = {
    {"type", 0, "TYPE",
     "inuse_space (default), inuse_objects, alloc_space, alloc_objects, peak_space, "
     "lost_space or lost_objects. Other kinds of profile have their own.",
     .text = &type_name},
    {"limit", 'n', "N", "Show N sites; 0 shows all. Default: 10, and all with --json.",
     .count = &limit},
    {"callers", 0, "N",
     "Show N callers under each site; 0 shows whole stacks, names and paths. Default: 5.",
     .count = &callers},
    {"group-by", 0, "KEY",
     "What a row is: path (default), or the blamed line, function or module, or the thread.",
     .choice = &group_key,
     (const char *const[GROUP_KEYS + 1]){"path", "line", "function", "module", "thread"}},
    {"fail-above", 0, "SIZE",
     "Exit with status 1 if the total, or in a diff the net growth, is larger, or if sampling "
     "cannot tell. A diff also takes a share of the old total, such as 5%.",
     .parse = gating_set_limit},
    {0},
};

const char *table_type(void)
{
    return type_name;
}

bool table_is_grouped(void)
{
    return group_key != GROUP_PATH;
}

/* How --fail-above has come out, in interned words. All is 0 without a limit. */
struct outcome {
    const char *gate, *failure;
    bool is_above;
};

static const char *explain_failure(const struct ranking *ranking, struct limit_check check,
                                   const char *limit_text)
{
    const char *name = ranking->type.name,
               *total =
                   intern(readable_value((double)ranking->total.value, ranking->type.unit).text),
               *subject = intern_format("%s%s", ranking->before ? "the growth of " : "", name);
    switch (check.outcome) {
    case LIMIT_PASSED:
        return intern_format("%s %s %s, which is above the limit of %s", name,
                             ranking->before ? "grew by" : "is", total, limit_text);
    case LIMIT_LACKS_BLOCKS:
        return intern_format("cannot tell whether %s is within the limit of %s: %s", subject,
                             limit_text, sentence_of_missing(&ranking->after->snapshot));
    case LIMIT_IN_NOISE:
        return intern_format(
            "cannot tell whether %s is within the limit of %s: it is %s (%s), so the limit lies "
            "within the sampling noise; record %s HEAP_PROFILE_SAMPLE_INTERVAL=%lld",
            subject, limit_text, total, ranking_view_interval(ranking, &ranking->total),
            ranking->before && !ranking->same_run ? "both runs with" : "with",
            (long long)check.finer_interval);
    default:
        return NULL;
    }
}

static struct error *judge(const struct ranking *ranking, struct outcome *outcome)
{
    const struct sample_type *type = &ranking->type;
    if (gating_limit.is_percent && !ranking->before)
        return error_new("--fail-above takes a share only in a diff; give a size such as 10M");
    if (!gating_limit.is_percent && readable_unit_seconds(type->unit))
        return error_new("--fail-above takes a size or a count, and %s is a time", type->name);
    struct limit_check check = limit_check(ranking, gating_limit);
    const char *limit_text = intern(readable_value(check.amount, type->unit).text);
    if (gating_limit.is_percent)
        limit_text = intern_format("%g%% (%s)", gating_limit.amount, limit_text);
    *outcome = (struct outcome){
        .gate = intern_format("%s%s is within the limit of %s",
                              ranking->before ? "the growth of " : "", type->name, limit_text),
        .failure = explain_failure(ranking, check, limit_text),
        .is_above = check.outcome == LIMIT_PASSED,
    };
    return NULL;
}

/* Always by path, so that --group-by cannot change the total's interval. */
static struct error *check_limit(const struct profile *before, const struct profile *after,
                                 struct outcome *outcome)
{
    *outcome = (struct outcome){0};
    if (gating_limit.amount < 0)
        return NULL;
    struct ranking ranking;
    TRY(ranking_make(before, after, type_name, (struct grouping){.key = GROUP_PATH}, &ranking));
    struct error *error = judge(&ranking, outcome);
    ranking_free(&ranking);
    return error;
}

static void report(const struct outcome *outcome, struct invocation *invocation)
{
    gating_fail(outcome->failure ? error_new("%s", outcome->failure) : NULL, invocation);
}

struct error *table_check_limit(const struct profile *before, const struct profile *after,
                                struct invocation *invocation)
{
    struct outcome outcome;
    TRY(check_limit(before, after, &outcome));
    report(&outcome, invocation);
    return NULL;
}

static void print_view(const struct ranking_view *view, const struct outcome *outcome, FILE *stream)
{
    if (gating_format() <= FORMAT_JSON) {
        (gating_format() == FORMAT_JSON ? ranking_view_json : ranking_view_table)(view, stream);
        return;
    }
    struct ci_report answer = {.command = view->ranking->before ? "diff" : "top",
                               .gate = outcome->gate,
                               .failure = outcome->failure};
    ci_add_ranking(&answer, view, outcome->is_above);
    gating_print(&answer, stream);
}

static void warn_if_abridged(const struct profile *profile, const struct ranking *ranking)
{
    if (profile && profile->is_abridged && text_starts_with(ranking->type.name, "alloc_"))
        error_warn("%s is abridged: the total is right, but paths that held nothing and made under "
                   "a thousandth of its bytes are summed, so a row may be off by theirs; a "
                   "process's last snapshot is whole",
                   profile->source);
}

struct error *table_print(const struct profile *before, const struct profile *after,
                          const char *path, struct invocation *invocation)
{
    struct outcome outcome;
    TRY(check_limit(before, after, &outcome));
    struct ranking ranking;
    struct blame *blame = blame_new(after, &shared.loader.blame_rules);
    struct error *error =
        ranking_make(before, after, type_name, (struct grouping){group_key, blame}, &ranking);
    if (error) {
        blame_free(blame);
        return error;
    }
    warn_if_abridged(before, &ranking);
    warn_if_abridged(after, &ranking);
    size_t rows = limit == SIZE_MAX && gating_format() != FORMAT_JSON ? DEFAULT_ROWS : limit;
    if (!rows || rows > ranking.rows.count)
        rows = ranking.rows.count;
    struct output output;
    error = output_open(path, &output);
    if (!error) {
        print_view(&(struct ranking_view){&ranking, blame, rows, callers}, &outcome, output.stream);
        error = output_finish(&output, NULL);
    }
    blame_free(blame);
    ranking_free(&ranking);
    report(&outcome, invocation);
    return error;
}
