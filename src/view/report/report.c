#include "view/report/report.h"

#include <math.h>
#include <time.h>

#include "profile/direction.h"
#include "util/intern.h"
#include "util/readable.h"
#include "view/report/report_caveats.h"
#include "view/report/report_page.h"
#include "view/report/report_process.h"
#include "view/report/report_run.h"
#include "view/report/report_timeline.h"
#include "view/run_sentences.h"

/* A call path takes about as much room as this many changes. */
enum { PATH_COST = 10 };

static const unsigned char page[] = {
#include "report_page.inc"
    0};
static const char marker[] = "@DATA@";

static void write_element(const char *attribute, json_t *document, FILE *stream)
{
    fprintf(stream, "<script %s type=\"application/json\">", attribute);
    report_page_write_json(document, stream);
    fputs("</script>\n", stream);
}

static struct report_data start_page(const struct report_options *options, FILE *stream)
{
    const char *text = (const char *)page;
    fwrite(text, 1, strstr(text, marker) - text, stream);
    struct report_data data = report_data_new(options);
    report_caveats_add(&data);
    return data;
}

static void finish_page(struct report_data *data, const char *type, double time, FILE *stream)
{
    json_t *head = report_data_finish(data, time);
    json_object_set_new(head, "firstMeasure", report_data_text(type));
    write_element("id=\"data\"", head, stream);
    fputs(strstr((const char *)page, marker) + strlen(marker), stream);
}

static void add_date(struct report_data *data, double unix_time)
{
    time_t seconds = unix_time > 0 && unix_time < 1e11 ? (time_t)unix_time : 0;
    struct tm parts;
    char text[64];
    if (seconds && gmtime_r(&seconds, &parts) &&
        strftime(text, sizeof(text), "%Y-%m-%d %H:%M UTC", &parts))
        report_data_printf(data->profile, "facts", "%s", text);
}

static void describe_run(struct report_data *data, const struct series *series,
                         const struct leaks *leaks)
{
    const struct snapshot *last = &series->last;
    const struct series_point *end = series_last_point(series);
    report_data_printf(data->profile, "facts", "%s",
                       readable_counted(series->points.count, "snapshot"));
    if (series->clock != SERIES_ORDER && end->taken > 0)
        report_data_printf(data->profile, "facts", "%s", readable_seconds(end->taken).text);
    report_data_printf(data->profile, "facts", "%s",
                       readable_counted(series->sites.count, "call path"));
    if (last->sampling.exact)
        report_data_printf(data->profile, "facts", "exact: every allocation was recorded");
    else if (end->interval)
        report_data_printf(data->profile, "facts", "estimated from one sample in %s%s",
                           readable_bytes((double)end->interval).text,
                           last->sampling.interval < end->interval && last->version ? " or less"
                                                                                    : "");
    if (last->allocator.name)
        report_data_printf(data->profile, "facts", "%s allocator", last->allocator.name);
    if (last->pid)
        report_data_printf(data->profile, "facts", "pid %lld", (long long)last->pid);
    add_date(data, series->start_time);

    json_object_set_new(data->profile, "ending", report_data_prose(sentence_ending(series)));
    const char *advice = sentence_advice(series, leaks);
    if (advice)
        report_data_printf(data->profile, "notes", "%s", advice);
    if (snapshot_lacks_blocks(last) || last->drops.frees || last->scan.skipped.reason)
        report_data_printf(data->profile, "notes", "%s", sentence_coverage(series, leaks));
    json_object_set_new(data->profile, "headline",
                        report_data_prose(sentence_headline(series, leaks)));
}

/* With no `most_changes` the page gets only the headline. */
static void write_run(struct report_data *data, const struct series *series,
                      const struct leaks *leaks, const size_t *most_changes, FILE *stream)
{
    const char *source = series->points.items[0].source;
    report_process_add(data, series, leaks);
    report_data_begin(data, most_changes ? &series->paths : &(struct paths){0},
                      series->last.command ?: source);
    describe_run(data, series, leaks);
    if (most_changes)
        report_run_add(data, series, leaks, *most_changes);
    else
        report_data_printf(data->profile, "notes",
                           "To keep this file small, it lacks the call paths of this process. For "
                           "those, pass --max-changes 0, or give only its files, from %s on.",
                           source);
    write_element("class=\"profile\"", data->profile, stream);
}

struct error *report_write_runs(const struct series *series, const struct leaks *leaks,
                                size_t count, const struct report_options *options, FILE *stream)
{
    const char *type = options->type ?: "inuse_space";
    bool has_type = false;
    double all_changes = 0, time = 0, most = (double)options->most_changes;
    for (size_t i = 0; i < count; i++) {
        has_type = has_type || report_run_has_measure(&series[i], type);
        all_changes += (double)report_timeline_cost(&series[i], SIZE_MAX);
        time = i ? fmin(time, series[i].start_time) : series[i].start_time;
    }
    if (!has_type)
        return error_new("the run has no values of the type '%s'; try inuse_space, inuse_objects, "
                         "alloc_space, alloc_objects, peak_space or lost_space",
                         type);

    struct report_data data = start_page(options, stream);
    size_t *order = leaks_order_runs(series, leaks, count), paths = 0;
    for (size_t i = 0; i < count; i++) {
        size_t run = order[i];
        /* Each process gets its share of the changes. */
        double changes = (double)report_timeline_cost(&series[run], SIZE_MAX);
        size_t share = most && all_changes > most ? (size_t)ceil(most * changes / all_changes) : 0;
        paths += series[run].sites.count;
        bool is_whole =
            !i || !most || paths * PATH_COST <= options->most_changes || leaks[run].urgent_bytes;
        write_run(&data, &series[run], &leaks[run], is_whole ? &share : NULL, stream);
    }
    free(order);
    finish_page(&data, type, time, stream);
    return NULL;
}

static void add_profile_sites(struct report_data *data, const struct profile *profile,
                              const struct paths *paths, const uint32_t *site_of,
                              const struct blame *blame)
{
    const char **threads = memory_zeroed(paths->list.count, sizeof(*threads));
    const char *several = intern("(several)");
    for (size_t i = 0; i < profile->samples.count; i++) {
        const char **known = &threads[site_of[i]], *thread = profile->samples.items[i].thread;
        *known = *known && *known != thread ? several : thread;
    }
    json_t *table = json_object_get(data->profile, "sites");
    struct frame_list frames = {0};
    for (size_t site = 0; site < paths->list.count; site++) {
        paths_frames(paths, site, &frames);
        size_t blamed = blame ? blame_frame(blame, frames.items, frames.count) : 0;
        report_data_append(table, "blamed", json_integer((json_int_t)blamed));
        report_data_append(table, "thread", report_data_string(data, threads[site]));
    }
    vector_free(&frames);
    free(threads);
}

static void add_profile_measure(struct report_data *data, const struct profile *profile,
                                size_t type, const uint32_t *site_of, size_t site_count)
{
    int64_t *sums = memory_zeroed(site_count, sizeof(*sums));
    for (size_t i = 0; i < profile->samples.count; i++)
        sums[site_of[i]] += profile->samples.items[i].values[type];
    json_t *measure = report_data_add_measure(data, profile->types.items[type].name,
                                              profile->types.items[type].unit);
    for (size_t site = 0; site < site_count; site++)
        report_data_append(measure, "values", json_integer(sums[site]));
    free(sums);
}

struct error *report_write_profile(const struct profile *profile, const struct blame *blame,
                                   const struct report_options *options, FILE *stream)
{
    size_t first_type;
    TRY(profile_choose_type(profile, options->type, &first_type));
    struct paths paths = {0};
    uint32_t *site_of = paths_add_profile(&paths, profile);
    struct report_data data = start_page(options, stream);
    report_data_begin(&data, &paths, profile->source);
    json_object_set_new(data.profile, "change", report_data_text(direction_name_of(profile)));
    add_profile_sites(&data, profile, &paths, site_of, blame);
    for (size_t type = 0; type < profile->types.count; type++)
        add_profile_measure(&data, profile, type, site_of, paths.list.count);
    report_data_printf(data.profile, "facts", "%s profile", profile->format);
    if (profile->duration > 0)
        report_data_printf(data.profile, "facts", "%s", readable_seconds(profile->duration).text);
    report_data_printf(data.profile, "facts", "%s",
                       readable_counted(paths.list.count, "call path"));
    add_date(&data, profile->time);
    write_element("class=\"profile\"", data.profile, stream);
    finish_page(&data, profile->types.items[first_type].name, profile->time, stream);
    free(site_of);
    paths_free(&paths);
    return NULL;
}
