/* A heading, lines of "name = value", samples, and then either a memory map or, for Java, the name
 * of each address. Values are scaled as Go's pprof scales them. */
#include "codec/pprof/pprof_legacy.h"

#include <math.h>

#include "codec/heap/rows.h"
#include "codec/maps.h"
#include "profile/signature.h"
#include "util/intern.h"

enum kind { CONTENTION, JAVA_HEAP, THREADS, COUNTS };
enum { JAVA_HEAP_INTERVAL = 512 << 10 };

struct reader {
    struct lines lines;
    struct profile *profile;
    struct rows rows;
    enum kind kind;
    bool is_java;
    int64_t cycles_per_second;
    double missing; /* Of the count that the heading promises. */
};

/* "--- Thread 7f79 (name: main/14748) stack: ---" */
static bool take_thread_name(struct cursor *line)
{
    if (!cursor_take(line, "--- Thread ") || !cursor_drop_suffix(line, ") stack: ---"))
        return false;
    cursor_until(line, ':');
    const char *slash = memrchr(line->at, '/', cursor_size(*line));
    *line = cursor_trim((struct cursor){line->at, slash ?: line->end});
    return true;
}

/* Go's counts begin as in "goroutine profile: total 7". */
static bool parse_heading(struct cursor line, enum kind *kind, struct cursor *name, int64_t *total)
{
    static const struct {
        const char *start;
        enum kind kind;
    } headings[] = {{"--- contentionz ", CONTENTION},
                    {"--- contention:", CONTENTION},
                    {"--- mutex:", CONTENTION},
                    {"--- heapz ", JAVA_HEAP},
                    {"--- threadz ", THREADS}};
    *total = 0;
    for (size_t i = 0; i < COUNT_OF(headings); i++) {
        *kind = headings[i].kind;
        if (cursor_take(&line, headings[i].start))
            return true;
    }
    if (take_thread_name(&line))
        return true;
    *kind = COUNTS;
    *name = cursor_word(&line);
    return cursor_take(&line, " profile: total ") && cursor_signed(&line, total) &&
           cursor_done(line);
}

bool pprof_legacy_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line, name;
    enum kind kind;
    int64_t total;
    return lines_next(&lines, &line) && parse_heading(line, &kind, &name, &total);
}

static void read_attribute(struct reader *reader, struct cursor line)
{
    struct profile *profile = reader->profile;
    struct cursor name = cursor_trim(cursor_until(&line, '=')), value = cursor_trim(line);
    int64_t number = 0;
    cursor_signed(&(struct cursor){value.at, value.end}, &number);
    if (cursor_equals(name, "format"))
        reader->is_java = cursor_equals(value, "java");
    else if (cursor_equals(name, "resolution") && reader->kind == CONTENTION)
        profile->types.items[1].unit = intern_cursor(value);
    else if (cursor_equals(name, "cycles/second"))
        reader->cycles_per_second = number;
    else if (cursor_equals(name, "sampling period") && reader->kind == CONTENTION)
        profile->period = number > 0 ? number : 1;
    else if (cursor_equals(name, "ms since reset"))
        profile->duration = (double)number / 1000;
}

/* profile_check refuses anything near the cap. */
static int64_t capped(double value)
{
    return (int64_t)fmin(value, 0x1p62);
}

static void scale(const struct reader *reader, struct sample *sample)
{
    int64_t *values = sample->values;
    if (reader->kind == JAVA_HEAP) {
        rows_unsample_pair(values, sample->variances, JAVA_HEAP_INTERVAL, true);
        return;
    }
    double period = (double)reader->profile->period, delay = (double)values[1];
    values[0] = capped((double)values[0] * period);
    if (reader->is_java)
        values[1] = capped(delay * period);
    else if (reader->cycles_per_second > 0)
        values[1] = capped(delay * period / ((double)reader->cycles_per_second / 1e9));
}

/* "count @ addresses", or "bytes count @" or "delay count @". */
static struct error *read_row(struct reader *reader, struct cursor line)
{
    size_t count = reader->profile->types.count;
    int64_t values[2] = {0};
    for (size_t type = count; type--;) {
        if (!cursor_signed(&line, &values[type]) || values[type] < 0)
            line.at = line.end;
        cursor_skip_blanks(&line);
    }
    if (!cursor_take_byte(&line, '@'))
        return lines_error(&reader->lines, "expected a row like '%s1 @ 0x401000'",
                           count > 1 ? "64 " : "");
    TRY(rows_read_stack(&reader->rows, &reader->lines, line));
    struct sample *sample =
        profile_add_sample(reader->profile, reader->rows.stack.items, reader->rows.stack.count);
    memcpy(sample->values, values, count * sizeof(*values));
    reader->missing -= (double)values[0];
    if (count > 1)
        scale(reader, sample);
    return NULL;
}

static void finish_thread(struct reader *reader)
{
    struct profile *profile = reader->profile;
    if (reader->kind == THREADS && profile->samples.count)
        profile_set_stack(profile, &profile->samples.items[profile->samples.count - 1],
                          reader->rows.stack.items, reader->rows.stack.count);
}

/* "PC: 0x401000: name" is the leaf, which is no return address. The stack that made the thread
 * follows "creator:", and is no part of its own. */
static void read_thread_line(struct reader *reader, struct cursor line)
{
    struct profile *profile = reader->profile;
    struct rows *rows = &reader->rows;
    if (take_thread_name(&line)) {
        finish_thread(reader);
        struct sample *sample = profile_add_sample(profile, NULL, 0);
        sample->values[0] = 1;
        sample->thread = intern_optional(intern_cursor(line));
        rows->stack.count = 0;
    } else if (cursor_equals(line, "[same as previous thread]") && profile->samples.count > 1) {
        const struct sample *previous = &profile->samples.items[profile->samples.count - 2];
        rows->stack.count = 0;
        vector_append(&rows->stack, previous->stack, previous->depth);
    }
    cursor_take(&line, "PC:");
    uint64_t address;
    for (line = cursor_trim(line); cursor_take(&line, "0x") && cursor_hex(&line, &address);
         line = cursor_trim(line)) {
        rows_push_return(rows, address + !rows->stack.count);
        if (!cursor_take(&line, ": "))
            continue;
        struct frame frame = signature_frame(line);
        profile_set_frames(profile, rows->stack.items[rows->stack.count - 1], &frame, 1);
        break;
    }
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    struct cursor rest = line;
    if (reader->kind == THREADS)
        read_thread_line(reader, line);
    else if (cursor_take_byte(&rest, '#'))
        rows_read_go_frame(&reader->rows, rest);
    else if (reader->is_java && (cursor_take(&rest, "0x") || cursor_take(&rest, "0X")))
        rows_read_java_frame(&reader->rows, line);
    else if (!reader->profile->samples.count && memchr(line.at, '=', cursor_size(line)))
        read_attribute(reader, line);
    else if (!cursor_take(&rest, "---"))
        return read_row(reader, line);
    return NULL;
}

static void read_heading(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct lines ahead = reader->lines;
    struct cursor line = cursor_of(""), name = line;
    int64_t total;
    lines_next(&ahead, &line);
    parse_heading(line, &reader->kind, &name, &total);
    reader->missing = (double)total;
    /* Threads may come with no heading but that of the first. */
    if (reader->kind != THREADS)
        reader->lines = ahead;
    profile->period = 1;
    if (reader->kind == CONTENTION) {
        profile_add_type(profile, "contentions", "count");
        profile_add_type(profile, "delay", "nanoseconds");
    } else if (reader->kind == JAVA_HEAP) {
        profile_add_type(profile, "inuse_objects", "count");
        profile_add_type(profile, "inuse_space", "bytes");
        profile->period = JAVA_HEAP_INTERVAL;
        profile->has_variances = reader->is_java = true;
    } else {
        profile_add_type(profile, reader->kind == THREADS ? "thread" : intern_cursor(name),
                         "count");
    }
    profile->default_type = profile->types.count - 1;
    profile->period_type = profile->types.items[reader->kind == JAVA_HEAP];
}

/* Go names every frame but those of its runtime that lie at either end of a stack. */
static void trim_go_runtime(struct profile *profile)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        const uint32_t *first = sample->stack, *end = first + sample->depth;
        while (first < end && !profile->locations.items[*first].frame_count)
            first++;
        while (first < end && !profile->locations.items[end[-1]].frame_count)
            end--;
        if (first < end) {
            sample->stack = first;
            sample->depth = end - first;
        }
    }
}

static struct error *read_lines(struct reader *reader)
{
    struct lines *lines = &reader->lines;
    read_heading(reader);
    bool has_map = false;
    for (struct cursor line; !has_map && lines_next(lines, &line);) {
        has_map = maps_is_heading(line);
        struct error *error = has_map ? NULL : read_line(reader, cursor_trim(line));
        if (error && lines->unterminated) {
            error_free(error);
            return lines_cut(lines, "a row");
        }
        TRY(error);
    }
    TRY(lines_finish(lines));
    finish_thread(reader);
    if (reader->kind != THREADS && !reader->is_java)
        trim_go_runtime(reader->profile);
    if (reader->missing > 0)
        return lines_error(lines, "the file is cut: its rows add up to less than its heading says");
    if (has_map)
        return maps_read(lines, reader->profile);
    lines_warn_if_unterminated(lines);
    return NULL;
}

struct error *pprof_legacy_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {
        .lines = lines_of_input(input), .profile = profile, .rows.profile = profile};
    struct error *error = read_lines(&reader);
    rows_free(&reader.rows);
    return error;
}
