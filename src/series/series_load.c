#include "series/series_load.h"

#include "series/series_find.h"
#include "util/progress.h"

struct reading {
    struct loader *loader;
    struct found_files files;
    VECTOR(struct error *) skipped;
};

static void load_run(struct reading *reading, size_t first, size_t end, struct series *series)
{
    for (size_t i = first; i < end; i++) {
        const struct found_file *file = &reading->files.items[i];
        progress_step(i, reading->files.count);
        struct profile profile;
        struct error *error =
            loader_read_in_series(reading->loader, file->path, &series->known_stacks, &profile);
        error = error ?: series_add(series, &profile, file->modified);
        if (error)
            vector_push(&reading->skipped, error);
        profile_free(&profile);
    }
    known_stacks_free(&series->known_stacks);
    if (!series->points.count)
        return;
    /* Two overloads may have come in different snapshots. */
    frames_mark_overloads(&series->paths.frames);
    const char *source = series->points.items[series->points.count - 1].source;
    loader_warn_of_drops(&(struct profile){.source = source, .snapshot = series->last});
    series_finish(series, &reading->loader->blame_rules);
}

/* With nothing read, the first failure is the error. */
static struct error *report_skipped(struct reading *reading, bool has_any)
{
    enum { MOST_WARNINGS = 5 };
    size_t count = reading->skipped.count;
    for (size_t i = has_any ? 0 : 1; i < count; i++) {
        if (has_any && i < MOST_WARNINGS)
            error_warn("skipped %s", error_message(reading->skipped.items[i]));
        error_free(reading->skipped.items[i]);
    }
    if (has_any && count > MOST_WARNINGS)
        error_warn("skipped %zu more files", count - MOST_WARNINGS);
    struct error *error = !has_any && count ? reading->skipped.items[0] : NULL;
    vector_free(&reading->skipped);
    return error;
}

struct error *series_load_all(struct loader *loader, char *const *operands, size_t count,
                              struct series_list *list)
{
    *list = (struct series_list){0};
    struct reading reading = {.loader = loader};
    struct error *error = series_find(operands, count, &reading.files);
    const struct found_file *files = reading.files.items;
    progress_begin("reading %zu snapshots", reading.files.count);
    for (size_t first = 0, end = 0; !error && first < reading.files.count; first = end) {
        while (end < reading.files.count && files[end].run == files[first].run)
            end++;
        struct series series = {.keeps_tallies = loader->keeps_tallies};
        load_run(&reading, first, end, &series);
        if (series.points.count)
            vector_push(list, series);
    }
    progress_end();
    vector_free(&reading.files);
    return error ?: report_skipped(&reading, list->count > 0);
}

void series_list_free(struct series_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        series_free(&list->items[i]);
    vector_free(list);
}
