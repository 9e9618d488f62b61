#include "cli/table.h"

#include "cli/shared_flags.h"
#include "util/output.h"
#include "view/ranking_view.h"

enum { DEFAULT_ROWS = 10 };

static const char *type_name;
static bool json;
static size_t limit = SIZE_MAX, callers = 5;

const struct flag table_flags[] = {
    {"type", 0, "TYPE",
     "inuse_space (default), inuse_objects, alloc_space, alloc_objects or peak_space. Other "
     "kinds of profile have their own.",
     .text = &type_name},
    {"limit", 'n', "N", "Show N sites; 0 shows all. Default: 10, and all with --json.",
     .count = &limit},
    {"callers", 0, "N",
     "Show N callers under each site; 0 shows whole stacks, names and paths. Default: 5.",
     .count = &callers},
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

struct error *table_print(const struct profile *before, const struct profile *after,
                          const char *path)
{
    struct ranking ranking;
    TRY(ranking_make(before, after, type_name, &ranking));
    size_t rows = limit == SIZE_MAX && !json ? DEFAULT_ROWS : limit;
    if (!rows || rows > ranking.rows.count)
        rows = ranking.rows.count;
    struct blame *blame = blame_new(after, &shared.loader.blame_rules);
    struct ranking_view view = {&ranking, blame, rows, callers};
    struct output output;
    struct error *error = output_open(path, &output);
    if (!error) {
        (json ? ranking_view_json : ranking_view_table)(&view, output.stream);
        error = output_finish(&output, NULL);
    }
    blame_free(blame);
    ranking_free(&ranking);
    return error;
}
