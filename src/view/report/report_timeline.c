#include "view/report/report_timeline.h"

#include "util/readable.h"
#include "util/text.h"
#include "util/vector.h"

enum {
    LEAST_MOMENTS = 20,
    TALLY_COST = 3, /* A change of a tally takes as much room as this many of the live bytes. */
};

/* The points of the series that the page gets. */
NAMED_VECTOR(moments, size_t);

bool report_timeline_has_noise(const struct series *series)
{
    return series->tallies.count == series->sites.count && series->has_variances &&
           series_last_point(series)->interval;
}

/* The site's changes, at most one for each moment. A value at the first point does not count. */
static size_t changes_within(const struct change_log *log, size_t moment_count)
{
    size_t count = log->count - (change_log_read(log).next == 0);
    return count < moment_count ? count : moment_count;
}

size_t report_timeline_cost(const struct series *series, size_t moment_count)
{
    size_t cost = 0;
    for (size_t site = 0; site < series->sites.count; site++)
        cost += changes_within(&series->sites.items[site].history.changes, moment_count);
    for (size_t site = 0; report_timeline_has_noise(series) && site < series->sites.count; site++)
        cost += TALLY_COST * changes_within(&series->tallies.items[site].changes, moment_count);
    return cost;
}

/* The least stride that is sure to keep within the budget. */
static size_t choose_stride(const struct series *series, size_t most_changes)
{
    size_t points = series->points.count, stride = 1;
    while (points / (stride + 1) >= LEAST_MOMENTS &&
           report_timeline_cost(series, points / stride) > most_changes)
        stride++;
    return stride;
}

static struct moments choose_moments(const struct series *series, size_t end, size_t stride)
{
    size_t highest = 0;
    for (size_t i = 0; i < series->points.count; i++)
        if (series->points.items[i].live_bytes > series->points.items[highest].live_bytes)
            highest = i;
    struct moments moments = {0};
    for (size_t i = 0; i < series->points.count; i++)
        if (i % stride == 0 || i == highest || i == end || i + 1 == series->points.count)
            vector_push(&moments, i);
    return moments;
}

static void add_moments(json_t *run, const struct series *series, const struct moments *moments,
                        size_t end)
{
    json_t *table = json_object();
    json_object_set_new(run, "moments", table);
    for (size_t i = 0; i < moments->count; i++) {
        const struct series_point *point = &series->points.items[moments->items[i]];
        report_data_append(table, "source", report_data_text(text_basename(point->source)));
        report_data_append(table, "trigger", report_data_text(point->trigger));
        report_data_append(table, "elapsed", report_data_number(point->taken));
        report_data_append(table, "live", json_integer(point->live_bytes));
        report_data_append(table, "rss", json_integer(point->memory.rss));
        report_data_append(table, "held", json_integer(point->allocator_held));
        report_data_append(table, "interval", json_integer(point->interval));
        report_data_append(table, "birthWidth", report_data_number(point->birth_width));
        if (moments->items[i] == end)
            json_object_set_new(run, "end", json_integer(i));
    }
}

static json_t *pack_log(const struct change_log *log, size_t field_count,
                        const struct moments *moments, struct packed *packed)
{
    struct change_reader reader = change_log_read(log);
    int64_t before[CHANGE_LOG_MOST_FIELDS] = {0};
    for (size_t i = 0, last = 0; i < moments->count && reader.next != SIZE_MAX; i++) {
        if (reader.next > moments->items[i])
            continue;
        change_log_advance(&reader, moments->items[i]);
        uint32_t changed = 0;
        for (size_t field = 0; field < field_count; field++)
            changed |= (uint32_t)(reader.values[field] != before[field]) << field;
        if (!changed)
            continue;
        report_data_pack(packed, i - last);
        if (field_count > 1)
            report_data_pack(packed, changed);
        for (size_t field = 0; field < field_count; field++) {
            int64_t step = reader.values[field] - before[field];
            if (step)
                report_data_pack(packed, 2 * (uint64_t)llabs(step) + (step < 0));
            before[field] = reader.values[field];
        }
        last = i;
    }
    return report_data_take_packed(packed);
}

void report_timeline_add(struct report_data *data, const struct series *series, size_t end,
                         size_t most_changes)
{
    json_t *run = json_object_get(data->profile, "run");
    struct moments moments =
        choose_moments(series, end, most_changes ? choose_stride(series, most_changes) : 1);
    add_moments(run, series, &moments, end);
    json_object_set_new(run, "sharesSamples", json_boolean(series->last.run));
    struct packed packed = {0};
    for (size_t site = 0; site < series->sites.count; site++) {
        report_data_append(
            run, "histories",
            pack_log(&series->sites.items[site].history.changes, 1, &moments, &packed));
        if (report_timeline_has_noise(series))
            report_data_append(
                run, "tallies",
                pack_log(&series->tallies.items[site].changes, TALLY_FIELDS, &moments, &packed));
    }
    if (moments.count < series->points.count)
        report_data_printf(data->profile, "notes",
                           "To keep this file small, the timeline holds %s of the %s snapshots; "
                           "--max-changes 0 keeps them all. The verdicts use every one.",
                           readable_count((double)moments.count).text,
                           readable_count((double)series->points.count).text);
    vector_free(&packed);
    vector_free(&moments);
}
