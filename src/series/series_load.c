#include "series/series_load.h"

#include <dirent.h>

#include "common/series_name.h"
#include "series/series_find.h"
#include "series/series_room.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/text.h"

struct reading {
    struct loader *loader;
    struct found_files files;
    VECTOR(struct error *) skipped;
};

static uint64_t last_number_of(const char *stem)
{
    const char *name = text_basename(stem);
    DIR *folder = opendir(name > stem ? intern_bytes(stem, name - stem) : ".");
    uint64_t last = 0, number;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (text_starts_with(entry->d_name, name) &&
            series_name_split(entry->d_name, strlen(entry->d_name), &number) == strlen(name) &&
            number > last)
            last = number;
    if (folder)
        closedir(folder);
    return last;
}

static const struct series *load_last(struct loader *loader, const char *stem)
{
    for (size_t i = 0; i < loader->parents.count; i++)
        if (loader->parents.items[i].stem == stem)
            return loader->parents.items[i].series;
    struct series *series = memory_zeroed(1, sizeof(*series));
    vector_push(&loader->parents, {stem, series});
    uint64_t number = last_number_of(stem);
    char path[PATH_MAX];
    struct profile profile = {0};
    /* Without its parent, a process is judged as if it were alone. */
    if (number && series_name_snapshot(path, stem, number))
        error_free(loader_read_file(loader, intern(path), &profile)
                       ?: series_add(series, &profile, 0));
    profile_free(&profile);
    return series;
}

/* Its files lie beside the child's, whether or not they were asked for, so that a process gets the
 * same verdict alone as among the others. */
static const struct series *find_parent(struct loader *loader, const struct series *child,
                                        const char *path)
{
    uint64_t number;
    struct cursor stem = {path, path + series_name_split(path, strlen(path), &number)};
    bool may_matter =
        child->points.count > 2 || child->last.forked || series_ending(child, NULL) > ENDING_EXIT;
    if (!may_matter || !cursor_drop_suffix(&stem, intern_format("_%d", (int)child->last.pid)))
        return NULL;
    const char *prefix = intern_cursor(stem);
    const char *stems[] = {intern_format("%s_%d", prefix, (int)child->last.parent), prefix};
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        const struct series *parent = load_last(loader, stems[i]);
        if (parent->points.count && parent->last.pid == child->last.parent &&
            parent->last.started <= child->last.started)
            return parent;
    }
    return NULL;
}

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
    const char *source = series_last_point(series)->source;
    loader_warn_of_drops(&(struct profile){.source = source, .snapshot = series->last});
    series_room_note_thinning(source, &series->last);
    series_set_parent(series,
                      find_parent(reading->loader, series, reading->files.items[first].name));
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

struct error *series_load_any(struct loader *loader, char *const *operands, size_t count,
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
        if (series.last.missing) {
            vector_push(&list->missing, series.last);
            series_free(&series);
        } else if (series.points.count) {
            vector_push(list, series);
        }
    }
    progress_end();
    vector_free(&reading.files);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].missing_count = list->missing.count;
    return error ?: report_skipped(&reading, list->count || list->missing.count);
}

struct error *series_load_all(struct loader *loader, char *const *operands, size_t count,
                              struct series_list *list)
{
    TRY(series_load_any(loader, operands, count, list));
    if (list->count)
        return NULL;
    const struct snapshot *first = list->missing.items;
    struct error *error = error_new("process %d (%s) was not profiled: %s", (int)first->pid,
                                    first->command ?: "", first->missing);
    series_list_free(list);
    return error;
}

void series_list_free(struct series_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        series_free(&list->items[i]);
    vector_free(&list->missing);
    vector_free(list);
}
