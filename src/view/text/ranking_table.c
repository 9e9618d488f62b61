#include <inttypes.h>
#include <math.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/ranking_view.h"
#include "view/resident_share.h"
#include "view/text/call_path.h"

enum { VALUE, RESIDENT, CONTEXT, OBJECTS, INTERVAL, COLUMN_COUNT };
enum { GAP = 2, LEAST_COMMAND_COLUMNS = 12, COMMAND_COLUMNS = 60 };

struct cells {
    const char *text[COLUMN_COUNT];
};

struct table {
    const struct ranking *ranking;
    struct terminal terminal;
    bool shows_resident;
    double magnitude;            /* What shares are of. */
    size_t widths[COLUMN_COUNT]; /* 0 for a column that is left out. */
};

static const char *amount(const struct ranking *ranking, double value)
{
    return intern(readable_value(value, ranking->type.unit).text);
}

/* With a sign in a diff. */
static const char *figure(const struct ranking *ranking, double value, const char *unit)
{
    return intern((ranking->before ? readable_change : readable_value)(value, unit).text);
}

const char *ranking_view_interval(const struct ranking *ranking, const struct row *row)
{
    if (row->certainty != CERTAINTY_ESTIMATED)
        return row->certainty == CERTAINTY_EXACT ? "exact" : "";
    const char *low = figure(ranking, round(row->interval.low), ranking->type.unit);
    const char *high = figure(ranking, round(row->interval.high), ranking->type.unit);
    if (low == high && row->value) {
        double value = (double)row->value;
        double error = fmax(row->interval.high - value, value - row->interval.low) / fabs(value);
        return intern_format("within %.1f%%", fmax(1, ceil(error * 1000)) / 10);
    }
    const char *low_unit = strchrnul(low, ' '), *high_unit = strchrnul(high, ' ');
    int length = strcmp(low_unit, high_unit) == 0 ? low_unit - low : (int)strlen(low);
    return intern_format("%.*s to %s", length, low, high);
}

static struct cells cells_of(const struct table *table, const struct row *row)
{
    const struct ranking *ranking = table->ranking;
    const char *value = figure(ranking, (double)row->value, ranking->type.unit);
    return (struct cells){{
        [VALUE] = row->within_noise ? intern_format("~%s", value) : value,
        [RESIDENT] =
            table->shows_resident && !isnan(row->resident) ? amount(ranking, row->resident) : "",
        [CONTEXT] = ranking->before
                        ? amount(ranking, (double)row->after)
                        : intern_format("%.1f%%", 100 * (double)row->value / table->magnitude),
        [OBJECTS] = ranking->has_objects ? figure(ranking, (double)row->objects, "count") : "",
        [INTERVAL] = ranking_view_interval(ranking, row),
    }};
}

static struct cells headings(const struct ranking *ranking, bool any_estimate)
{
    const char *unit = ranking->type.unit;
    const char *value = strcmp(unit, "bytes") == 0    ? "SIZE"
                        : readable_unit_seconds(unit) ? "TIME"
                                                      : "COUNT";
    return (struct cells){{ranking->before ? "CHANGE" : value, "IN RAM",
                           ranking->before ? "NOW" : "SHARE", "OBJECTS",
                           any_estimate ? "95% INTERVAL" : "ACCURACY"}};
}

static void widen(struct table *table, struct cells cells, bool only_used)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if (strlen(cells.text[i]) > table->widths[i] && (table->widths[i] || !only_used))
            table->widths[i] = strlen(cells.text[i]);
}

/* Returns the columns filled. */
static size_t print_cells(const struct table *table, struct cells cells, const char *colour,
                          const char *other_colour)
{
    size_t used = 0;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        int width = (int)table->widths[i];
        if (!width)
            continue;
        fprintf(table->terminal.stream, "%s%*s%s%*s", i == VALUE ? colour : other_colour,
                i == INTERVAL ? -width : width, cells.text[i], table->terminal.reset, GAP, "");
        used += width + GAP;
    }
    return used;
}

static const char *sampling_text(const struct snapshot *snapshot)
{
    if (snapshot->sampling.max_interval <= 1)
        return "";
    bool varied = snapshot->sampling.mode == intern("auto");
    return intern_format(", sampled every %s%s",
                         readable_bytes((double)snapshot->sampling.max_interval).text,
                         varied ? " at most" : "");
}

static void print_source(const struct table *table, const char *label,
                         const struct profile *profile)
{
    const struct snapshot *snapshot = &profile->snapshot;
    const struct terminal *terminal = &table->terminal;
    const char *name = intern_format("%s%s", label, text_printable(profile->source)), *details = "";
    if (snapshot->version)
        details = intern_format("  pid %" PRId64 ", after %s%s", snapshot->pid,
                                readable_seconds(snapshot->elapsed).text, sampling_text(snapshot));
    size_t used = text_width(name) + strlen(details) + GAP;
    size_t columns = terminal->columns ?: used + COMMAND_COLUMNS;
    if (snapshot->command && used + LEAST_COMMAND_COLUMNS <= columns)
        details = intern_format("%s: %s", details, text_fit(snapshot->command, columns - used));
    fprintf(terminal->stream, "%s%s%s%s\n", name, terminal->dim, details, terminal->reset);
}

static void print_summary(const struct table *table)
{
    const struct ranking *ranking = table->ranking;
    const struct row *total = &ranking->total;
    const struct terminal *terminal = &table->terminal;
    FILE *stream = terminal->stream;
    if (ranking->before)
        print_source(table, "old: ", ranking->before);
    print_source(table, ranking->before ? "new: " : "", ranking->after);
    fprintf(stream, "%s%s: %s%s", terminal->bold, text_printable(ranking->type.name),
            figure(ranking, (double)total->value, ranking->type.unit), terminal->reset);
    if (total->certainty != CERTAINTY_UNKNOWN && ranking->rows.count)
        fprintf(stream, " (%s%s)", ranking_view_interval(ranking, total),
                total->within_noise ? ", within noise" : "");
    if (ranking->before)
        fprintf(stream, ", from %s to %s\n", amount(ranking, (double)total->before),
                amount(ranking, (double)total->after));
    else
        fprintf(stream, " at %s\n", readable_counted(ranking->rows.count, "site"));
    if (ranking->rebuilt)
        fputs("The builds differ, so sites are matched by function names.\n", stream);
}

/* Says what to try next. */
static void print_no_rows(const struct table *table)
{
    const struct ranking *ranking = table->ranking;
    const struct profile *profile = ranking->after;
    FILE *stream = table->terminal.stream;
    if (ranking->before) {
        fputs("\nNo site changed.\n", stream);
        return;
    }
    if (!profile->samples.count && profile->snapshot.sampling.max_interval > 1)
        fputs("\nNo allocation was sampled; try a shorter HEAP_PROFILE_SAMPLE_INTERVAL.\n", stream);
    for (size_t type = profile->types.count; type--;)
        if (profile_total(profile, type)) {
            fprintf(stream, "\nNothing to show; try --type %s.\n",
                    text_printable(profile->types.items[type].name));
            return;
        }
}

static void print_footer(const struct table *table, size_t shown)
{
    const struct ranking *ranking = table->ranking;
    const struct terminal *terminal = &table->terminal;
    size_t hidden = ranking->rows.count - shown;
    int64_t rest = 0;
    for (size_t i = shown; i < ranking->rows.count; i++)
        rest += ranking->rows.items[i].value;
    bool noise = ranking->rows.items[shown - 1].within_noise;
    if (hidden || noise)
        fputc('\n', terminal->stream);
    if (hidden)
        fprintf(terminal->stream, "%s%s at %s; -n 0 shows all.%s\n", terminal->dim,
                figure(ranking, (double)rest, ranking->type.unit),
                readable_counted(hidden, "more site"), terminal->reset);
    if (noise)
        fprintf(terminal->stream, "%s~ within noise: sampling alone could explain the change.%s\n",
                terminal->dim, terminal->reset);
}

static const char *colour_of(const struct table *table, const struct row *row)
{
    if (!table->ranking->before)
        return table->terminal.bold;
    if (row->within_noise)
        return table->terminal.dim;
    return row->value > 0 ? table->terminal.red : table->terminal.green;
}

void ranking_view_table(const struct ranking_view *view, FILE *stream)
{
    const struct ranking *ranking = view->ranking;
    const struct row *rows = ranking->rows.items;
    struct table table = {.ranking = ranking, .terminal = terminal_of(stream)};
    print_summary(&table);
    if (!view->rows) {
        print_no_rows(&table);
        return;
    }
    for (size_t i = 0; i < ranking->rows.count; i++)
        table.magnitude += fabs((double)rows[i].value);
    for (size_t i = 0; i < view->rows; i++)
        table.shows_resident |= resident_differs(rows[i].resident, (double)rows[i].value);
    bool any_estimate = false;
    for (size_t i = 0; i < view->rows; i++) {
        widen(&table, cells_of(&table, &rows[i]), false);
        any_estimate |= rows[i].certainty == CERTAINTY_ESTIMATED;
    }
    widen(&table, headings(ranking, any_estimate), true);
    fputc('\n', stream);
    print_cells(&table, headings(ranking, any_estimate), table.terminal.dim, table.terminal.dim);
    fprintf(stream, "%sSITE%s\n", table.terminal.dim, table.terminal.reset);

    struct frame_list frames = {0};
    for (size_t i = 0; i < view->rows; i++) {
        size_t used =
            print_cells(&table, cells_of(&table, &rows[i]), colour_of(&table, &rows[i]), "");
        paths_frames(&ranking->paths, rows[i].path, &frames);
        const struct path *path = &ranking->paths.list.items[rows[i].path];
        struct call_path call_path = {frames.items, frames.count,
                                      blame_frame(view->blame, frames.items, frames.count),
                                      path->kind, .cut = path->cut};
        call_path_print(&table.terminal, &call_path, used, table.widths[VALUE] + 2 * GAP,
                        view->callers);
    }
    vector_free(&frames);
    print_footer(&table, view->rows);
}
