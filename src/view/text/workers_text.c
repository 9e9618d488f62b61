#include "view/text/workers_text.h"

#include <math.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/run_sentences.h"

enum { MOST_PIDS = 8, MOST_QUIET_GROUPS = 10, TITLE_COLUMNS = 40 };

static const char *list_pids(const struct series *series, const struct worker_group *group)
{
    const char *text = "";
    for (size_t i = 0; i < group->runs.count && i < MOST_PIDS; i++)
        text = intern_format("%s%s%d", text, i ? ", " : "",
                             (int)series[group->runs.items[i]].last.pid);
    return group->runs.count > MOST_PIDS ? intern_format("%s, …", text) : text;
}

static void print_range(const struct series *series, const struct leaks *leaks,
                        const struct worker_group *group, FILE *stream)
{
    const bool is_leaking = leaks[*group->runs.items].urgent_bytes;
    double least = INFINITY, most = 0, sum = 0;
    for (size_t i = 0; i < group->runs.count; i++) {
        const size_t run = group->runs.items[i];
        const double bytes = is_leaking
                                 ? leaks[run].leaked_bytes
                                 : (double)series[run].points.items[leaks[run].point].live_bytes;
        least = fmin(least, bytes);
        most = fmax(most, bytes);
        sum += bytes;
    }
    fprintf(stream, "each %s %s", is_leaking ? "leaked" : "holds", readable_bytes(least).text);
    if (strcmp(readable_bytes(least).text, readable_bytes(most).text) != 0)
        fprintf(stream, " to %s", readable_bytes(most).text);
    if (is_leaking)
        fprintf(stream, " at the same lines, %s in all", readable_bytes(sum).text);
}

/* What the like processes outside the group show. */
static const char *contrast(const struct series *series, const struct leaks *leaks,
                            const struct worker_group *group)
{
    const size_t first = *group->runs.items;
    if (!leaks_has_news(&series[first], &leaks[first]))
        return group->alike_with_news ? "the rest differ" : "the rest differ in size";
    return group->alike_with_news == group->runs.count ? "no leak of note in the rest"
                                                       : "the rest do not show the same";
}

void workers_text_group(const struct series *series, const struct leaks *leaks,
                        const struct worker_group *group, FILE *stream)
{
    if (group->alike == 1)
        return;
    const char *title =
        text_fit(text_printable(series[*group->runs.items].last.command), TITLE_COLUMNS);
    if (group->runs.count == 1) {
        fprintf(stream, "%s of %zu like processes \"%s\": %s.\n",
                workers_are_odd(group) ? "The odd one out" : "One", group->alike, title,
                contrast(series, leaks, group));
        return;
    }
    if (group->runs.count < group->alike)
        fprintf(stream, "%zu of ", group->runs.count);
    fprintf(stream, "%zu like processes \"%s\" (pids %s): ", group->alike, title,
            list_pids(series, group));
    print_range(series, leaks, group, stream);
    fputs(".\n", stream);
}

static void print_quiet(const struct series *series, const struct leaks *leaks,
                        const struct worker_groups *groups, FILE *stream)
{
    size_t rows = 0, left_out = 0;
    for (const struct worker_group *group = groups->items + 1;
         group < groups->items + groups->count; group++) {
        const size_t run = *group->runs.items;
        if (leaks_has_news(&series[run], &leaks[run]))
            continue;
        if (++rows > MOST_QUIET_GROUPS) {
            left_out += group->runs.count;
            continue;
        }
        fputs(rows == 1 ? "\nNo leak of note in:\n  " : "  ", stream);
        if (group->runs.count > 1)
            workers_text_group(series, leaks, group, stream);
        else
            leaks_text_title(&series[run], stream);
    }
    if (left_out)
        fprintf(stream, "  and %zu more\n", left_out);
}

void workers_text_print(const struct series_list *list, const struct leaks *leaks,
                        struct leaks_text_options options, FILE *stream)
{
    const struct series *series = list->items;
    for (size_t i = 0; i < list->missing.count; i++)
        fprintf(stream, "Cannot tell whether all is well: %s.\n%s",
                sentence_of_missing_process(&list->missing.items[i]),
                i + 1 == list->missing.count && list->count ? "\n" : "");
    if (!list->count)
        return;
    if (list->count > 1)
        fprintf(stream, "These files are from %zu processes or runs, each judged alone.\n\n",
                list->count);
    struct worker_groups groups = workers_group(series, leaks, list->count);
    for (size_t i = 0; i < groups.count; i++) {
        const struct worker_group *group = &groups.items[i];
        const size_t *runs = group->runs.items;
        if (i && options.rows && !leaks_has_news(&series[*runs], &leaks[*runs]))
            continue;
        for (size_t j = 0; j < (options.rows ? 1 : group->runs.count); j++) {
            fputs(i || j ? "\n----\n\n" : "", stream);
            if (!j)
                workers_text_group(series, leaks, group, stream);
            leaks_text_print(&series[runs[j]], &leaks[runs[j]], options, stream);
        }
    }
    if (options.rows)
        print_quiet(series, leaks, &groups, stream);
    workers_free(&groups);
}
