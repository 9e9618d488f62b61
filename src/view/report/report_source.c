#include "view/report/report_source.h"

#include <stdio.h>
#include <sys/stat.h>

#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

enum { MOST_FILE_BYTES = 32 << 20, MOST_LINE_BYTES = 200 };

/* File times are coarse, and a build often comes just before its run. */
#define TIME_SLACK 2.0

static bool is_source_name(const char *path)
{
    static const char *const endings[] = {
        "c",   "h", "cc",    "cpp",  "cxx", "c++", "hh", "hpp", "hxx", "inc", "inl", "cu",  "ipp",
        "tcc", "m", "mm",    "rs",   "zig", "go",  "d",  "nim", "f",   "f90", "adb", "pas", "s",
        "y",   "l", "swift", "java", "py",  "pyx", "rb", "js",  "mjs", "cjs", "ts"};
    const char *dot = strrchr(text_basename(path), '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return true;
    return false;
}

static bool is_readable(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && status->st_size > 0 &&
           status->st_size <= MOST_FILE_BYTES;
}

/* The path to read, for the caller to free, or NULL. */
static char *find_file(const char *folder, const char *path, struct stat *status)
{
    if (text_starts_with(path, "file://"))
        path += strlen("file://");
    if (!is_source_name(path))
        return NULL;
    for (const char *tail = path; folder && *tail; tail = strchrnul(tail + 1, '/')) {
        char *candidate = memory_format("%s/%s", folder, tail);
        if (is_readable(candidate, status))
            return candidate;
        free(candidate);
    }
    return is_readable(path, status) ? memory_format("%s", path) : NULL;
}

static const char *shown_line(struct cursor line)
{
    line = cursor_trim(line);
    size_t size = cursor_size(line);
    bool is_long = size > MOST_LINE_BYTES;
    if (is_long)
        for (size = MOST_LINE_BYTES; size && (line.at[size] & 0xc0) == 0x80;)
            size--;
    char *copy = memory_copy(line.at, size);
    for (char *tab = copy; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    const char *shown = intern_format("%s%s", copy, is_long ? "..." : "");
    free(copy);
    return shown;
}

struct wanted {
    const char *file;
    uint32_t line;
    const char **text;
};

static int by_file_and_line(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    return (a->file == b->file ? 0 : strcmp(a->file, b->file)) ?: COMPARE(a->line, b->line);
}

/* Fills in the wanted lines of one file. A file that cannot be read has none to show. */
static void read_file(struct report_source *source, const struct wanted *wanted,
                      const struct wanted *end)
{
    struct stat status;
    char *path = find_file(source->folder, wanted->file, &status);
    if (!path)
        return;
    struct input input;
    struct error *error = input_read(path, NULL, &input);
    if (error) {
        error_free(error);
        free(path);
        return;
    }
    /* A checkout that the user points to has new times whatever it holds. */
    if (source->time && !source->folder && (double)status.st_mtime > source->time + TIME_SLACK) {
        source->newer = wanted->file;
        source->newer_count++;
    }
    struct lines lines = lines_of(path, input.bytes);
    lines.keep_blank = true;
    for (struct cursor line; wanted < end && lines_next(&lines, &line);)
        for (; wanted < end && wanted->line == lines.number; wanted++)
            *wanted->text = shown_line(line);
    input_free(&input);
    free(path);
}

const char **report_source_read(struct report_source *source, const struct frame_list *frames)
{
    const char **texts = memory_zeroed(frames->count, sizeof(*texts));
    VECTOR(struct wanted) wanted = {0};
    for (size_t i = 0; i < frames->count; i++)
        if (frames->items[i].file && frames->items[i].line)
            vector_push(&wanted, {frames->items[i].file, frames->items[i].line, &texts[i]});
    vector_sort(&wanted, by_file_and_line);
    for (size_t first = 0, end = 0; first < wanted.count; first = end) {
        while (end < wanted.count && wanted.items[end].file == wanted.items[first].file)
            end++;
        read_file(source, wanted.items + first, wanted.items + end);
    }
    vector_free(&wanted);
    return texts;
}
