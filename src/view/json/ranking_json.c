#include <math.h>

#include "util/readable.h"
#include "view/json/json.h"
#include "view/ranking_view.h"
#include "view/text/name_notes.h"

static json_t *amount(const struct ranking *ranking, int64_t value)
{
    double seconds = readable_unit_seconds(ranking->type.unit);
    return seconds ? json_real((double)value * seconds) : json_integer(value);
}

static json_t *bound(const struct ranking *ranking, const struct row *row, double value)
{
    if (row->certainty == CERTAINTY_UNKNOWN)
        return json_null();
    if (row->certainty == CERTAINTY_EXACT)
        return amount(ranking, row->value);
    return amount(ranking, llround(fmax(-0x1p62, fmin(value, 0x1p62))));
}

static json_t *add_figures(json_t *object, const struct ranking *ranking, const struct row *row)
{
    json_object_set_new(object, "value", amount(ranking, row->value));
    json_object_set_new(object, "low", bound(ranking, row, row->interval.low));
    json_object_set_new(object, "high", bound(ranking, row, row->interval.high));
    json_object_set_new(object, "exact", json_boolean(row->certainty == CERTAINTY_EXACT));
    json_object_set_new(object, "objects",
                        ranking->has_objects ? json_integer(row->objects) : json_null());
    if (ranking->before) {
        json_object_set_new(object, "old", amount(ranking, row->before));
        json_object_set_new(object, "new", amount(ranking, row->after));
        json_object_set_new(object, "within_noise", json_boolean(row->within_noise));
    }
    return object;
}

static json_t *source_of(const struct profile *profile)
{
    const struct snapshot *snapshot = &profile->snapshot;
    json_t *source = json_pack("{so so}", "file", json_of_text(profile->source), "format",
                               json_of_text(profile->format));
    if (!snapshot->version)
        return source;
    json_object_update_new(
        source,
        json_pack("{so so sI sf sf so}", "command", json_of_text(snapshot->command), "run",
                  json_of_text(snapshot->run), "pid", (json_int_t)snapshot->pid, "time",
                  profile->time, "elapsed", snapshot->elapsed, "drops", json_of_drops(snapshot)));
    return source;
}

static json_t *summary_of(const struct ranking *ranking)
{
    const char *unit = readable_unit_seconds(ranking->type.unit) ? "seconds" : ranking->type.unit;
    json_t *summary =
        json_pack("{so so}", "type", json_of_text(ranking->type.name), "unit", json_of_text(unit));
    if (ranking->before)
        json_object_set_new(summary, "old", source_of(ranking->before));
    json_object_set_new(summary, ranking->before ? "new" : "profile", source_of(ranking->after));
    json_object_set_new(summary, "total", add_figures(json_object(), ranking, &ranking->total));
    json_object_set_new(summary, "site_count", json_integer((json_int_t)ranking->rows.count));
    return summary;
}

static json_t *site_of(const struct ranking_view *view, const struct row *row,
                       struct frame_list *frames)
{
    const struct path *path = &view->ranking->paths.list.items[row->path];
    paths_frames(&view->ranking->paths, row->path, frames);
    name_notes_add(frames->items, frames->count, NAME_NOTES_NO_BLAME);
    size_t blamed = blame_frame(view->blame, frames->items, frames->count);
    json_t *site = json_pack("{so}", "blame", json_of_text(frames->items[blamed].function));
    add_figures(site, view->ranking, row);
    if (!view->ranking->before)
        json_object_set_new(site, "resident_bytes",
                            isnan(row->resident) ? json_null()
                                                 : json_integer(llround(row->resident)));
    json_object_set_new(site, "kind", json_string(profile_kind_names[path->kind]));
    json_object_set_new(site, "cut", json_of_text(path->cut ? profile_cut_names[path->cut] : NULL));
    return site;
}

static void print_part(json_t *part, size_t flags, FILE *stream)
{
    if (!part)
        memory_exhausted();
    json_dumpf(part, stream, flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(part);
}

/* Frames recur in many stacks, so `texts` keeps each one's JSON. */
static void print_stack(const struct paths *paths, uint32_t id, char **texts, FILE *stream)
{
    const struct path *path = &paths->list.items[id];
    for (size_t level = 0; level < path->depth; level++) {
        char **text = &texts[path->frames[level]];
        *text = *text ?: json_text_of_frame(&paths->frames.items[path->frames[level]]);
        fputs(level ? ", " : "", stream);
        fputs(*text, stream);
    }
}

/* One site at a time, since a million of them would not fit in memory as one tree. */
void ranking_view_json(const struct ranking_view *view, FILE *stream)
{
    const struct paths *paths = &view->ranking->paths;
    fputc('{', stream);
    print_part(summary_of(view->ranking), JSON_EMBED, stream);
    fputs(", \"sites\": [", stream);
    struct frame_list frames = {0};
    char **texts = memory_zeroed(paths->frames.count, sizeof(*texts));
    for (size_t i = 0; i < view->rows; i++) {
        const struct row *row = &view->ranking->rows.items[i];
        fputs(i ? ",\n{" : "\n{", stream);
        print_part(site_of(view, row, &frames), JSON_EMBED, stream);
        fputs(", \"stack\": [", stream);
        print_stack(paths, row->path, texts, stream);
        fputs("]}", stream);
    }
    for (size_t i = 0; i < paths->frames.count; i++)
        free(texts[i]);
    free(texts);
    vector_free(&frames);
    fputs("\n]}\n", stream);
}
