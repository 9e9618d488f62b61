#include "view/report/report_data.h"

#include "util/intern.h"
#include "util/text.h"
#include "view/report/report_source.h"
#include "view/text/name_notes.h"

json_t *report_data_text(const char *text)
{
    return json_string(text ? text_printable(text) : "");
}

json_t *report_data_string(struct report_data *data, const char *text)
{
    if (!text || !*text)
        return json_integer(0);
    uint64_t *number = map_at(&data->string_numbers, (uintptr_t)text);
    if (!*number) {
        *number = json_array_size(json_object_get(data->root, "strings"));
        report_data_append(data->root, "strings", report_data_text(text));
    }
    return json_integer((json_int_t)*number);
}

void report_data_append(json_t *table, const char *column, json_t *value)
{
    if (!json_object_get(table, column))
        json_object_set_new(table, column, json_array());
    if (json_array_append_new(json_object_get(table, column), value) != 0)
        memory_exhausted();
}

void report_data_say(struct report_data *data, const char *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    report_data_append(data->root, list, report_data_text(text));
    free(text);
}

json_t *report_data_add_measure(struct report_data *data, const char *name, const char *unit)
{
    json_t *measure = json_pack("{so so s[]}", "name", report_data_text(name), "unit",
                                report_data_text(unit), "values");
    report_data_append(data->root, "measures", measure);
    return json_object_get(measure, "values");
}

static bool is_library(const char *module)
{
    const char *name = module ? text_basename(module) : "";
    return *name == '[' || text_ends_with(name, ".so") || strstr(name, ".so.");
}

static void add_frames(struct report_data *data, const struct frame_list *frames,
                       const struct report_options *options, double time)
{
    struct report_source source = {.folder = options->source_folder, .time = time};
    const char **lines = options->omits_source ? NULL : report_source_read(&source, frames);
    json_t *table = json_object_get(data->root, "frames");
    for (size_t i = 0; i < frames->count; i++) {
        const struct frame *frame = &frames->items[i];
        name_notes_add(frame, 1, NAME_NOTES_NO_BLAME);
        const char *name = frame->overloaded && !frame->line
                               ? intern_format("%s%s", frame->function, frame->parameters)
                               : frame->function;
        report_data_append(table, "function", report_data_string(data, name));
        report_data_append(table, "file", report_data_string(data, frame->file));
        report_data_append(table, "line", json_integer(frame->line));
        report_data_append(table, "module", report_data_string(data, frame->module));
        report_data_append(table, "inlined", json_integer(frame->inlined));
        report_data_append(table, "library", json_integer(is_library(frame->module)));
        report_data_append(table, "source", report_data_string(data, lines ? lines[i] : NULL));
    }
    free(lines);
    const char *note;
    for (size_t i = 0; (note = name_notes_text(i)); i++)
        report_data_say(data, "notes", "Names: %s.", note);
    if (source.newer_count)
        report_data_say(data, "notes",
                        "%s%s changed after the profile was taken, so the source lines shown may "
                        "not be the ones that ran.",
                        text_basename(source.newer),
                        source.newer_count > 1 ? " and other files" : "");
}

static void add_paths(struct report_data *data, const struct paths *paths)
{
    json_t *nodes = json_object_get(data->root, "nodes");
    json_t *sites = json_object_get(data->root, "sites");
    struct map numbers = {0}; /* From 1, by caller and frame. */
    uint64_t count = 0;
    for (size_t i = 0; i < paths->list.count; i++) {
        const struct path *path = &paths->list.items[i];
        uint64_t caller = 0;
        for (size_t level = path->depth; level--;) {
            uint64_t *number = map_at(&numbers, caller << 32 | path->frames[level]);
            if (!*number) {
                *number = ++count;
                report_data_append(nodes, "frame", json_integer(path->frames[level]));
                report_data_append(nodes, "back", json_integer(caller ? count - caller : 0));
            }
            caller = *number;
        }
        const char *kind = path->kind ? intern(profile_kind_names[path->kind]) : NULL;
        const char *cut = path->cut ? intern(profile_cut_names[path->cut]) : NULL;
        report_data_append(sites, "node", json_integer(caller - 1));
        report_data_append(sites, "kind", report_data_string(data, kind));
        report_data_append(sites, "cut", report_data_string(data, cut));
    }
    map_free(&numbers);
}

struct report_data report_data_new(const struct paths *paths, const struct report_options *options,
                                   double time)
{
    struct report_data data = {
        .root = json_pack("{ss s[s] s[] s[] s[] s{s[]} s{s[] s[]} s{s[]}}", "version",
                          HEAPSAMP_VERSION, "strings", "", "facts", "notes", "measures", "frames",
                          "function", "nodes", "frame", "back", "sites", "node"),
    };
    if (!data.root)
        memory_exhausted();
    add_frames(&data, &paths->frames, options, time);
    add_paths(&data, paths);
    return data;
}

void report_data_free(struct report_data *data)
{
    json_decref(data->root);
    map_free(&data->string_numbers);
}
