#include "view/report/report.h"

#include <time.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/report/report_run.h"
#include "view/run_sentences.h"

static const unsigned char page[] = {
#include "report_page.inc"
    0};

/* In JSON a "<" can only stand inside a string. Without one, nothing ends the script element. */
static int write_json_piece(const char *piece, size_t size, void *stream)
{
    for (const char *end = piece + size, *found; piece < end; piece = found + 1) {
        found = memchr(piece, '<', end - piece);
        fwrite(piece, 1, (found ?: end) - piece, stream);
        if (!found)
            break;
        fputs("\\u003c", stream);
    }
    return 0;
}

/* Releases the data. */
static void write_page(struct report_data *data, const char *subject, const char *type,
                       FILE *stream)
{
    static const char marker[] = "@DATA@";
    json_object_set_new(data->root, "subject", report_data_text(subject));
    json_object_set_new(data->root, "firstMeasure", report_data_text(type));
    const char *text = (const char *)page, *place = strstr(text, marker);
    fwrite(text, 1, place - text, stream);
    if (json_dump_callback(data->root, write_json_piece, stream,
                           JSON_COMPACT | JSON_REAL_PRECISION(15)) != 0)
        memory_exhausted();
    fputs(place + strlen(marker), stream);
    report_data_free(data);
}

static void say_count(struct report_data *data, size_t count, const char *noun)
{
    report_data_say(data, "facts", "%s %s%s", readable_count((double)count).text, noun,
                    count == 1 ? "" : "s");
}

static void say_date(struct report_data *data, double unix_time)
{
    time_t seconds = unix_time > 0 && unix_time < 1e11 ? (time_t)unix_time : 0;
    struct tm parts;
    char text[64];
    if (seconds && gmtime_r(&seconds, &parts) &&
        strftime(text, sizeof(text), "%Y-%m-%d %H:%M UTC", &parts))
        report_data_say(data, "facts", "%s", text);
}

static void describe_run(struct report_data *data, const struct series *series,
                         const struct leaks *leaks)
{
    const struct snapshot *last = &series->last;
    const struct series_point *end = &series->points.items[series->points.count - 1];
    say_count(data, series->points.count, "snapshot");
    if (series->clock != SERIES_ORDER && end->elapsed > 0)
        report_data_say(data, "facts", "%s", readable_seconds(end->elapsed).text);
    say_count(data, series->sites.count, "call path");
    if (last->sampling.exact)
        report_data_say(data, "facts", "exact: every allocation was recorded");
    else if (end->interval)
        report_data_say(data, "facts", "estimated from one sample in %s%s",
                        readable_bytes((double)end->interval).text,
                        last->sampling.interval < end->interval && last->version ? " or less" : "");
    if (last->allocator.name)
        report_data_say(data, "facts", "%s allocator", last->allocator.name);
    if (last->pid)
        report_data_say(data, "facts", "pid %lld", (long long)last->pid);
    say_date(data, series->start_time);

    const char *advice = sentence_advice(series, leaks);
    if (advice)
        report_data_say(data, "notes", "%s", advice);
    bool is_doubtful = last->drops.samples || last->drops.frees || last->scan.skipped.reason;
    report_data_say(data, is_doubtful ? "notes" : "facts", "%s", sentence_coverage(series, leaks));
}

static bool has_measure(const struct report_data *data, const char *name)
{
    const json_t *measures = json_object_get(data->root, "measures");
    for (size_t i = 0; i < json_array_size(measures); i++)
        if (!strcmp(name, json_string_value(json_object_get(json_array_get(measures, i), "name"))))
            return true;
    return strcmp(name, "inuse_space") == 0;
}

struct error *report_write_run(const struct series *series, const struct leaks *leaks,
                               const struct report_options *options, FILE *stream)
{
    struct report_data data = report_data_new(&series->paths, options, series->start_time);
    describe_run(&data, series, leaks);
    report_run_add(&data, series, leaks, options->most_changes);
    const char *type = options->type ?: "inuse_space";
    if (!has_measure(&data, type)) {
        report_data_free(&data);
        return error_new("the run has no values of the type '%s'; try inuse_space, inuse_objects, "
                         "alloc_space, alloc_objects or peak_space",
                         type);
    }
    write_page(&data, series->last.command ?: series->points.items[0].source, type, stream);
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
    json_t *table = json_object_get(data->root, "sites");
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
    json_t *values = report_data_add_measure(data, profile->types.items[type].name,
                                             profile->types.items[type].unit);
    for (size_t site = 0; site < site_count; site++)
        json_array_append_new(values, json_integer(sums[site]));
    free(sums);
}

struct error *report_write_profile(const struct profile *profile, const struct blame *blame,
                                   const struct report_options *options, FILE *stream)
{
    size_t first_type;
    TRY(profile_choose_type(profile, options->type, &first_type));
    struct paths paths = {0};
    uint32_t *site_of = paths_add_profile(&paths, profile);
    struct report_data data = report_data_new(&paths, options, profile->time);
    add_profile_sites(&data, profile, &paths, site_of, blame);
    for (size_t type = 0; type < profile->types.count; type++)
        add_profile_measure(&data, profile, type, site_of, paths.list.count);
    report_data_say(&data, "facts", "%s profile", profile->format);
    if (profile->duration > 0)
        report_data_say(&data, "facts", "%s", readable_seconds(profile->duration).text);
    say_count(&data, paths.list.count, "call path");
    say_date(&data, profile->time);
    write_page(&data, profile->source, profile->types.items[first_type].name, stream);
    free(site_of);
    paths_free(&paths);
    return NULL;
}
