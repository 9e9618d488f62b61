#include "cli/table.h"

#include "cli/shared_flags.h"
#include "util/output.h"
#include "util/readable.h"
#include "view/ranking_view.h"
#include "view/run_sentences.h"

enum { DEFAULT_ROWS = 10 };

static const char *type_name;
static bool json;
static size_t limit = SIZE_MAX, callers = 5;

static enum group_key group_key;

static struct error *set_group_key(const char *value)
{
    for (group_key = 0; group_key < GROUP_KEYS; group_key++)
        if (strcmp(value, grouping_key_names[group_key]) == 0)
            return NULL;
    return error_new("'%s' is not path, line, function, module or thread", value);
}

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
     .parse = set_group_key},
    {"fail-above", 0, "SIZE",
     "Exit with status 1 if the total, or in a diff the net growth, is larger.",
     .parse = set_fail_above},
    {"json", 0, NULL, "Print JSON, in bytes and seconds.", .on = &json},
    {0},
};

const char *table_type(void)
{
    return type_name;
}

bool table_wants_json(void)
{
    return json;
}

bool table_is_grouped(void)
{
    return group_key != GROUP_PATH;
}

struct error *table_check_limit(const struct profile *before, const struct profile *after,
                                struct error **failure)
{
    *failure = NULL;
    if (shared.fail_above < 0)
        return NULL;
    struct ranking ranking;
    TRY(ranking_make(before, after, type_name, (struct grouping){.key = GROUP_PATH}, &ranking));
    struct sample_type type = ranking.type;
    int64_t total = ranking.total.value;
    ranking_free(&ranking);
    if (readable_unit_seconds(type.unit))
        return error_new("--fail-above takes a size or a count, and %s is a time", type.name);
    struct readable most = readable_value((double)shared.fail_above, type.unit);
    if (total > shared.fail_above)
        *failure = error_new("%s %s %s, which is above the limit of %s", type.name,
                             before ? "grew by" : "is",
                             readable_value((double)total, type.unit).text, most.text);
    else if (snapshot_lacks_blocks(&after->snapshot))
        *failure = error_new("cannot tell whether %s is within the limit of %s: %s", type.name,
                             most.text, sentence_of_missing(&after->snapshot));
    return NULL;
}

struct error *table_print(const struct profile *before, const struct profile *after,
                          const char *path)
{
    struct ranking ranking;
    struct blame *blame = blame_new(after, &shared.loader.blame_rules);
    struct error *error =
        ranking_make(before, after, type_name, (struct grouping){group_key, blame}, &ranking);
    if (error) {
        blame_free(blame);
        return error;
    }
    size_t rows = limit == SIZE_MAX && !json ? DEFAULT_ROWS : limit;
    if (!rows || rows > ranking.rows.count)
        rows = ranking.rows.count;
    struct ranking_view view = {&ranking, blame, rows, callers};
    struct output output;
    error = output_open(path, &output);
    if (!error) {
        (json ? ranking_view_json : ranking_view_table)(&view, output.stream);
        error = output_finish(&output, NULL);
    }
    blame_free(blame);
    ranking_free(&ranking);
    return error;
}
