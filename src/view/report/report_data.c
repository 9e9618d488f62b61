#include "view/report/report_data.h"

#include <math.h>

#include "util/intern.h"
#include "util/text.h"
#include "view/report/report_source.h"
#include "view/text/name_notes.h"

json_t *report_data_text(const char *text)
{
    return json_string(text ? text_printable(text) : "");
}

json_t *report_data_prose(const char *text)
{
    char *copy = memory_format("%s", text ?: "");
    for (char *at = copy; (at = strpbrk(at, "\n\r\t"));)
        *at = ' ';
    json_t *prose = report_data_text(copy);
    free(copy);
    return prose;
}

json_t *report_data_number(double value)
{
    if (!isfinite(value))
        return json_null();
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                         : json_real(value);
}

json_t *report_data_string(struct report_data *data, const char *text)
{
    if (!text || !*text)
        return json_integer(0);
    uint64_t *number = map_at(&data->string_numbers, (uintptr_t)text);
    if (!*number) {
        *number = json_array_size(json_object_get(data->head, "strings"));
        report_data_append(data->head, "strings", report_data_text(text));
    }
    return json_integer((json_int_t)*number);
}

void report_data_append(json_t *table, const char *column, json_t *value)
{
    json_t *array = json_object_get(table, column);
    if (!array)
        json_object_set_new(table, column, array = json_array());
    if (json_array_append_new(array, value) != 0)
        memory_exhausted();
}

void report_data_printf(json_t *document, const char *list, const char *format, ...)
{
    char *text = MEMORY_FORMAT_ARGUMENTS(format);
    report_data_append(document, list, report_data_prose(text));
    free(text);
}

json_t *report_data_add_measure(struct report_data *data, const char *name, const char *unit)
{
    json_t *measure = json_pack("{so so s[]}", "name", report_data_text(name), "unit",
                                report_data_text(unit), "values");
    report_data_append(data->profile, "measures", measure);
    return measure;
}

void report_data_pack(struct packed *packed, uint64_t number)
{
    enum { MOST_LETTERS = 13 };
    packed->items = vector_grow(packed->items, &packed->capacity, packed->count + MOST_LETTERS, 1);
    for (; number >= 32; number >>= 5)
        packed->items[packed->count++] = (char)(63 + 32 + (number & 31));
    packed->items[packed->count++] = (char)(63 + number);
}

json_t *report_data_take_packed(struct packed *packed)
{
    json_t *text = json_stringn_nocheck(packed->items ?: "", packed->count);
    packed->count = 0;
    return text;
}

static uint32_t number_frame(struct report_data *data, const struct frame *frame)
{
    const uint64_t key[] = {(uintptr_t)frame->function, (uintptr_t)frame->parameters,
                            (uintptr_t)frame->file, (uintptr_t)frame->module,
                            (uint64_t)frame->line << 1 | frame->inlined};
    uint32_t index = keyset_add(&data->frame_keys, key, sizeof(key));
    if (index == data->frames.count)
        vector_push(&data->frames, *frame);
    data->frames.items[index].overloaded |= frame->overloaded;
    return index;
}

json_t *report_data_frame(struct report_data *data, const struct frame *frame)
{
    return json_integer(number_frame(data, frame));
}

static void add_frames(struct report_data *data, double time)
{
    const struct report_options *options = data->options;
    const struct frame_list *frames = &data->frames;
    struct report_source source = {.folder = options->source_folder, .time = time};
    const char **lines = options->omits_source ? NULL : report_source_read(&source, frames);
    json_t *table = json_object_get(data->head, "frames");
    for (size_t i = 0; i < frames->count; i++) {
        const struct frame *frame = &frames->items[i];
        name_notes_add(frame, 1, NAME_NOTES_NO_BLAME);
        bool is_library = frame->module &&
                          origin_of(frame, NULL, &options->blame_rules->origins) <= ORIGIN_LIBRARY;
        report_data_append(table, "function", report_data_string(data, frame_distinct_name(frame)));
        report_data_append(table, "file", report_data_string(data, frame->file));
        report_data_append(table, "line", json_integer(frame->line));
        report_data_append(table, "module", report_data_string(data, frame->module));
        report_data_append(table, "inlined", json_integer(frame->inlined));
        report_data_append(table, "library", json_integer(is_library));
        report_data_append(table, "python", json_integer(frame->language == LANGUAGE_PYTHON));
        report_data_append(table, "source", report_data_string(data, lines ? lines[i] : NULL));
    }
    free(lines);
    const char *note;
    for (size_t i = 0; (note = name_notes_text(i)); i++)
        report_data_printf(data->head, "warnings", "Names: %s.", note);
    if (source.newer_count)
        report_data_printf(
            data->head, "warnings",
            "%s%s changed after the profile was taken, so the source lines shown may "
            "not be the ones that ran.",
            text_basename(source.newer), source.newer_count > 1 ? " and other files" : "");
}

struct sorted_path {
    const struct path *path;
    uint32_t site;
};

static size_t shared_callers(const struct path *left, const struct path *right)
{
    size_t count = 0;
    while (count < left->depth && count < right->depth &&
           left->frames[left->depth - 1 - count] == right->frames[right->depth - 1 - count])
        count++;
    return count;
}

static int by_callers(const void *left_path, const void *right_path)
{
    const struct path *left = ((const struct sorted_path *)left_path)->path,
                      *right = ((const struct sorted_path *)right_path)->path;
    size_t shared = shared_callers(left, right);
    if (shared == left->depth || shared == right->depth)
        return COMPARE(left->depth, right->depth);
    return COMPARE(left->frames[left->depth - 1 - shared],
                   right->frames[right->depth - 1 - shared]);
}

/* In sorted order, a path shares with the one before it all the nodes that it can share. Returns
 * each site's leaf, for the caller to free. */
static uint32_t *add_nodes(struct report_data *data, const struct paths *paths)
{
    size_t site_count = paths->list.count;
    uint32_t *frames = memory_zeroed(paths->frames.count, sizeof(*frames));
    for (size_t i = 0; i < paths->frames.count; i++)
        frames[i] = number_frame(data, &paths->frames.items[i]);
    struct sorted_path *sorted = memory_zeroed(site_count, sizeof(*sorted));
    for (size_t i = 0; i < site_count; i++)
        sorted[i] = (struct sorted_path){&paths->list.items[i], i};
    qsort(sorted, site_count, sizeof(*sorted), by_callers);

    uint32_t *leaves = memory_zeroed(site_count, sizeof(*leaves)), count = 0;
    VECTOR(uint32_t) branch = {0};
    struct packed packed = {0};
    for (size_t i = 0; i < site_count; i++) {
        const struct path *path = sorted[i].path;
        branch.count = i ? shared_callers(sorted[i - 1].path, path) : 0;
        while (branch.count < path->depth) {
            report_data_pack(&packed, frames[path->frames[path->depth - 1 - branch.count]]);
            report_data_pack(&packed, branch.count ? count - branch.items[branch.count - 1] : 0);
            vector_push(&branch, count++);
        }
        leaves[sorted[i].site] = branch.count ? branch.items[branch.count - 1] : 0;
    }
    json_object_set_new(data->profile, "nodes", report_data_take_packed(&packed));
    vector_free(&packed);
    vector_free(&branch);
    free(sorted);
    free(frames);
    return leaves;
}

struct report_data report_data_new(const struct report_options *options)
{
    json_t *head =
        json_pack("{ss s[s] s[] s[] s[] s{s[] s[]}}", "version", HEAPSAMP_VERSION, "strings", "",
                  "filters", "rules", "warnings", "frames", "function", "python");
    if (!head)
        memory_exhausted();
    return (struct report_data){head, .options = options};
}

void report_data_begin(struct report_data *data, const struct paths *paths, const char *subject)
{
    data->profile = json_pack("{so s[] s[] s[] s{s[]}}", "subject", report_data_prose(subject),
                              "facts", "notes", "measures", "sites", "node");
    if (!data->profile)
        memory_exhausted();
    json_t *sites = json_object_get(data->profile, "sites");
    uint32_t *leaves = add_nodes(data, paths);
    for (size_t i = 0; i < paths->list.count; i++) {
        const struct path *path = &paths->list.items[i];
        const char *kind = path->kind ? intern(profile_kind_names[path->kind]) : NULL;
        const char *cut = path->cut ? intern(profile_cut_names[path->cut]) : NULL;
        report_data_append(sites, "node", json_integer(leaves[i]));
        report_data_append(sites, "kind", report_data_string(data, kind));
        report_data_append(sites, "cut", report_data_string(data, cut));
    }
    free(leaves);
}

json_t *report_data_finish(struct report_data *data, double time)
{
    add_frames(data, time);
    map_free(&data->string_numbers);
    keyset_free(&data->frame_keys);
    vector_free(&data->frames);
    return data->head;
}
