#include "view/json/leaks_json.h"

#include <math.h>

#include "view/json/json.h"

struct row {
    const struct series *series;
    const struct finding *finding;
    size_t run;
};

struct member {
    const char *key;
    json_t *value; /* NULL leaves the key out. */
};

static json_t *object_of(const struct member *members, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        if (members[i].value)
            json_object_set_new(object, members[i].key, members[i].value);
    return object;
}

static json_t *whole(double value)
{
    return json_integer(llround(fmax(-0x1p62, fmin(value, 0x1p62))));
}

static json_t *real_if(bool is_known, double value)
{
    return is_known && isfinite(value) ? json_real(value) : json_null();
}

static json_t *whole_if(bool is_known, double value)
{
    return is_known ? whole(value) : json_null();
}

static json_t *progress_of(const struct series *series, const struct finding *finding)
{
    json_t *points = json_object();
    for (size_t i = 0; i < series->progress_names.count; i++) {
        double bytes = leaks_per_progress(series, finding, i);
        json_t *name = json_of_text(series->progress_names.items[i]);
        if (isfinite(bytes))
            json_object_set_new(points, json_string_value(name), json_real(bytes));
        json_decref(name);
    }
    return points;
}

static json_t *site_of(struct row row, struct frame_list *frames)
{
    const struct series *series = row.series;
    const struct finding *finding = row.finding;
    uint32_t index = finding->sites[0];
    const struct path *path = &series->paths.list.items[index];
    const struct frame *blamed = series_blamed_frame(series, index);
    bool is_timed = series->clock != SERIES_ORDER;
    paths_frames(&series->paths, index, frames);
    const struct member members[] = {
        {"verdict", json_string(leaks_verdict_names[finding->verdict])},
        {"blame", json_of_text(blamed->function)},
        {"blame_frame", json_integer(series->sites.items[index].blamed)},
        {"evidence", json_of_text(finding->evidence)},
        {"live_bytes", whole(finding->live_bytes)},
        {"growth_bytes", whole(finding->growth_bytes)},
        {"bytes_per_second", real_if(is_timed, finding->rate)},
        {"bytes_per_second_low", real_if(is_timed, finding->rate_low)},
        {"bytes_per_second_high", real_if(is_timed, finding->rate_high)},
        {"bytes_per_snapshot", is_timed ? NULL : real_if(true, finding->rate)},
        {"bytes_per_progress", series->progress_names.count ? progress_of(series, finding) : NULL},
        {"allocated_bytes", whole_if(series->has_allocated, finding->allocated_bytes)},
        {"allocated_objects", whole_if(series->has_allocated, finding->allocated_objects)},
        {"short_lived_objects", whole_if(series->last.version, finding->short_lived_objects)},
        {"peak_bytes", whole_if(series->has_peak, finding->peak_bytes)},
        {"kind", json_string(profile_kind_names[path->kind])},
        {"thread", json_of_text(series->sites.items[index].thread)},
        {"run", whole((double)row.run)},
        {"paths", whole((double)finding->site_count)},
        {"suppression", finding->suppression ? json_of_text(finding->suppression) : NULL},
        {"stack", json_of_stack(frames->items, frames->count)},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *run_of(const struct series *series, const struct leaks *leaks)
{
    const struct series_point *last = &series->points.items[series->points.count - 1];
    const struct series_point *point = &series->points.items[leaks->point];
    bool has_figures = point->allocator_held;
    const struct member members[] = {
        {"command", json_of_text(series->last.command)},
        {"pid", whole_if(series->last.pid, (double)series->last.pid)},
        {"first_file", json_of_text(series->points.items[0].source)},
        {"last_file", json_of_text(last->source)},
        {"snapshots", whole((double)series->points.count)},
        {"elapsed", real_if(series->clock != SERIES_ORDER, last->elapsed)},
        {"headline", json_of_text(leaks->headline)},
        {"leaked_bytes", whole(leaks->leaked_bytes)},
        {"live_bytes", json_integer(point->live_bytes)},
        {"rss", whole_if(point->rss, (double)point->rss)},
        {"allocator", json_of_text(series->last.allocator.name)},
        {"allocator_allocated", whole_if(has_figures, (double)point->allocator_allocated)},
        {"allocator_held", whole_if(has_figures, (double)point->allocator_held)},
        {"rss_cause", json_of_text(resident_cause_names[leaks->memory_cause])},
        {"rss_explanation", json_of_text(leaks->memory)},
        {"advice", json_of_text(leaks->advice)},
    };
    return object_of(members, COUNT_OF(members));
}

static void print_item(json_t *item, bool is_first, FILE *stream)
{
    fputs(is_first ? "\n" : ",\n", stream);
    json_dumpf(item, stream, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
    json_decref(item);
}

static int worst_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return leaks_compare(a->finding, b->finding) ?: COMPARE(a->run, b->run);
}

/* One site at a time, since all of them as one tree would take far more memory than the run. */
void leaks_json_print(const struct series *series, const struct leaks *leaks, size_t count,
                      size_t rows, FILE *stream)
{
    VECTOR(struct row) all = {0};
    for (size_t run = 0; run < count; run++)
        for (size_t i = 0; i < leaks[run].findings.count; i++)
            vector_push(&all, {&series[run], &leaks[run].findings.items[i], run});
    vector_sort(&all, worst_first);
    struct frame_list frames = {0};
    size_t next = 0, first_suppressed = 0;
    while (first_suppressed < all.count && !all.items[first_suppressed].finding->suppression)
        first_suppressed++;
    fputs("{\"sites\": [", stream);
    for (; next < first_suppressed && (!rows || next < rows); next++)
        print_item(site_of(all.items[next], &frames), !next, stream);
    fputs("\n], \"suppressed\": [", stream);
    for (next = first_suppressed; next < all.count; next++)
        print_item(site_of(all.items[next], &frames), next == first_suppressed, stream);
    fputs("\n], \"runs\": [", stream);
    for (size_t run = 0; run < count; run++)
        print_item(run_of(&series[run], &leaks[run]), !run, stream);
    fputs("\n]}\n", stream);
    vector_free(&frames);
    vector_free(&all);
}
