#include "codec/heap/jemalloc.h"

#include <math.h>

#include "codec/heap/rows.h"
#include "codec/maps.h"

static const char signature[] = "heap_v2/";

bool jemalloc_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    return lines_next(&lines, &line) && cursor_take(&line, signature);
}

static struct error *read_header(struct lines *lines, struct profile *profile)
{
    struct cursor line;
    if (!lines_next(lines, &line) || lines->unterminated)
        return lines_cut(lines, "the header");
    if (!cursor_take(&line, signature) || !cursor_signed(&line, &profile->period) ||
        profile->period < 0 || !cursor_done(line))
        return lines_error(lines, "the header's sampling interval is not a number");
    profile_add_heap_types(profile);
    profile->has_variances = profile->allocator_frames = true;
    return NULL;
}

/* Builds of jemalloc add records of their own, such as ClickHouse's "f: 5000 1048000". */
static bool is_unknown_record(struct cursor line)
{
    struct cursor name = cursor_word(&line);
    uint64_t thread;
    if (!cursor_drop_suffix(&name, ":"))
        return false;
    return !cursor_take_byte(&name, 't') ||
           !(cursor_equals(name, "*") || cursor_unsigned(&name, &thread));
}

/* "t*" is the sum over threads. The single threads' lines, which follow it, add nothing. The first
 * "t*" has no stack, and is the sum of the others: `missing` is what they have yet to make up. */
static struct error *read_counts(struct rows *rows, const struct lines *lines, struct cursor line,
                                 double *missing)
{
    struct cursor thread = cursor_until(&line, ':');
    int64_t values[HEAP_PEAK_SPACE];
    if (!cursor_take_byte(&thread, 't') || !rows_take_counts(&line, values))
        return lines->unterminated
                   ? lines_cut(lines, "a row")
                   : lines_error(lines, "expected '@ 0x401000' or 't*: 1: 64 [0: 0]'");
    struct profile *profile = rows->profile;
    if (!cursor_equals(thread, "*"))
        return NULL;
    if (!rows->stack.count) {
        *missing = (double)values[HEAP_INUSE_SPACE];
        return NULL;
    }
    /* Each row is rounded. */
    *missing -= (double)values[HEAP_INUSE_SPACE] + 1;
    struct sample *sample = profile_add_sample(profile, rows->stack.items, rows->stack.count);
    memcpy(sample->values, values, sizeof(values));
    sample->exact = profile->period <= 1;
    if (profile->period)
        rows_unsample(sample, profile->period, false);
    rows->stack.count = 0;
    return NULL;
}

static struct error *read_lines(struct rows *rows, struct lines *lines, bool has_names)
{
    TRY(read_header(lines, rows->profile));
    double missing = INFINITY;
    for (struct cursor line; lines_next(lines, &line);) {
        line = cursor_trim(line);
        if (maps_is_heading(line)) {
            rows_drop_unused_types(rows->profile);
            return maps_read(lines, rows->profile);
        }
        if (cursor_take_byte(&line, '@')) {
            if (lines->unterminated)
                return lines_cut(lines, "a row");
            TRY(rows_read_stack(rows, lines, line));
            if (!rows->stack.count)
                rows_push_return(rows, 0);
        } else if (!cursor_take_byte(&line, '#') && !is_unknown_record(line)) {
            TRY(read_counts(rows, lines, line, &missing));
        }
    }
    TRY(lines_finish(lines));
    if (rows->stack.count || (!has_names && missing > 0))
        return lines_error(lines, "the file is cut: it has no memory map; was the disk full?");
    if (!has_names)
        error_warn("%s: it has no memory map, so its addresses cannot be named", lines->name);
    rows_drop_unused_types(rows->profile);
    return NULL;
}

static struct error *read_input(const struct input *input, struct profile *profile, bool has_names)
{
    struct lines lines = lines_of_input(input);
    struct rows rows = {.profile = profile};
    struct error *error = read_lines(&rows, &lines, has_names);
    rows_free(&rows);
    return error;
}

struct error *jemalloc_read(const struct input *input, struct profile *profile)
{
    return read_input(input, profile, false);
}

struct error *jemalloc_read_named(const struct input *input, struct profile *profile)
{
    return read_input(input, profile, true);
}
