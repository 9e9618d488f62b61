#include "codec/heap/heap.h"

#include "codec/heap/heap_records.h"
#include "codec/heap/rows.h"
#include "codec/heap/snapshot_check.h"
#include "codec/maps.h"
#include "profile/known_stacks.h"
#include "util/readable.h"

static const char signature[] = "heap profile:";

/* What may follow the header's "@". */
static const struct variant {
    const char *name;
    int divisor; /* The number after the slash, over this, is the sampling interval. 0: exact. */
    bool needs_map;
} variants[] = {
    {"heapprofile", 0, true},     {"heap_v2", 1, false},       {"heapz_v2", 1, false},
    {"heap", 2, false},           {"growthz", 0, false},       {"growth", 0, false},
    {"fragmentationz", 0, false}, {"fragmentation", 0, false},
};

struct reader {
    struct lines lines;
    struct profile *profile;
    struct heap_records records;
    struct rows rows;
    struct known_stacks *known; /* May be NULL. */
    size_t modules_above;       /* How many are listed above the rows. */
    const struct variant *variant;
    int64_t promised[HEAP_PEAK_SPACE]; /* The header's totals. */
    double live_bytes;                 /* In the rows, as they are written. */
    bool in_map, has_names;
};

bool heap_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    return lines_next(&lines, &line) && cursor_take(&line, signature);
}

static bool take_counts(struct cursor *line, int64_t *values)
{
    if (!rows_take_counts(line, values))
        return false;
    cursor_skip_blanks(line);
    return cursor_take_byte(line, '@');
}

static struct error *read_header(struct reader *reader)
{
    struct cursor line;
    if (!lines_next(&reader->lines, &line) || reader->lines.unterminated)
        return lines_cut(&reader->lines, "the header");
    if (!cursor_take(&line, signature) || !take_counts(&line, reader->promised))
        return lines_error(&reader->lines, "the header is malformed");
    struct cursor number = cursor_trim(line), kind = cursor_until(&number, '/');
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (cursor_equals(kind, variants[i].name))
            reader->variant = &variants[i];
    if (!reader->variant)
        return lines_error(&reader->lines, "heap profiles of the kind '%.*s' are not supported",
                           (int)cursor_size(kind), kind.at);
    struct profile *profile = reader->profile;
    profile_add_heap_types(profile);
    profile->period = 1;
    if (!reader->variant->divisor || cursor_done(number))
        return NULL;
    int64_t interval;
    if (!cursor_signed(&number, &interval) || !cursor_done(number))
        return lines_error(&reader->lines, "the header's sampling interval is not a number");
    profile->has_variances = interval / reader->variant->divisor > 1;
    if (profile->has_variances)
        profile->period = interval / reader->variant->divisor;
    return NULL;
}

static struct error *add_sample(struct reader *reader, struct cursor stack, struct sample **sample)
{
    struct profile *profile = reader->profile;
    if (reader->known && !profile->samples.count) {
        reader->modules_above = profile->modules.count;
        if (!profile->snapshot.version || !known_stacks_begin(reader->known, profile))
            reader->known = NULL;
    }
    uint32_t number =
        reader->known ? known_stacks_number(
                            reader->known, script_records_stack_text(&reader->records.sites.scripts,
                                                                     stack, reader->lines.rest))
                      : 0;
    uint32_t path = number ? reader->known->paths.items[number - 1] : 0;
    if (!path)
        TRY(rows_read_stack(&reader->rows, &reader->lines, stack));
    *sample =
        profile_add_sample(profile, reader->rows.stack.items, path ? 0 : reader->rows.stack.count);
    (*sample)->stack_number = number;
    (*sample)->known_path = path;
    return NULL;
}

static struct error *read_row(struct reader *reader, struct cursor line)
{
    struct profile *profile = reader->profile;
    int64_t values[HEAP_PEAK_SPACE];
    if (!take_counts(&line, values))
        return lines_error(&reader->lines, "expected a row like '1: 64 [2: 128] @ 0x401000'");
    struct sample *sample;
    TRY(add_sample(reader, line, &sample));
    memcpy(sample->values, values, sizeof(values));
    reader->live_bytes += values[HEAP_INUSE_SPACE];
    /* A snapshot's rows are weighted already, and its records say whether they are exact. */
    if (profile->snapshot.version)
        return NULL;
    sample->exact = profile->period == 1;
    if (!sample->exact)
        rows_unsample(sample, profile->period, true);
    return NULL;
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    bool is_snapshot = reader->profile->snapshot.version;
    if (reader->records.ended)
        return lines_error(&reader->lines,
                           "there is text after the end mark; were two files joined?");
    if (reader->lines.unterminated && !cursor_equals(line, "# end"))
        return lines_cut(&reader->lines, reader->in_map    ? "the memory map"
                                         : *line.at == '#' ? "a record"
                                                           : "a row");
    if (cursor_take_byte(&line, '#')) {
        if (!is_snapshot)
            rows_read_go_frame(&reader->rows, line);
        return heap_records_read(&reader->records, line);
    }
    if (reader->in_map)
        return NULL;
    reader->in_map = maps_is_heading(line);
    if (!reader->in_map)
        return read_row(reader, line);
    return is_snapshot ? NULL : maps_read(&reader->lines, reader->profile);
}

static struct error *lacks(const struct reader *reader, const char *part)
{
    return lines_error(&reader->lines, "the file is cut: it has no %s; was the disk full?", part);
}

static struct error *finish_foreign(struct reader *reader)
{
    double promised = reader->promised[HEAP_INUSE_SPACE];
    bool rows_missing = reader->live_bytes < promised;
    if (!reader->in_map && (rows_missing || (reader->variant->needs_map && !reader->has_names)))
        return lacks(reader, "memory map");
    if (rows_missing)
        error_warn("%s: its rows hold %s of the %s bytes in its header; gperftools 2.10 "
                   "leaves out rows beyond 1 MiB of text",
                   reader->lines.name, readable_count(reader->live_bytes).text,
                   readable_count(promised).text);
    rows_drop_unused_types(reader->profile);
    reader->profile->allocator_frames = true;
    return NULL;
}

static struct error *read_lines(struct reader *reader)
{
    TRY(read_header(reader));
    for (struct cursor line; lines_next(&reader->lines, &line);)
        TRY(read_line(reader, line));
    TRY(lines_finish(&reader->lines));
    if (!reader->profile->snapshot.version)
        return finish_foreign(reader);
    if (!reader->records.ended)
        return lacks(reader, "end mark");
    TRY(error_context(snapshot_check(reader->profile, reader->promised), "%s", reader->lines.name));
    if (reader->known && reader->profile->samples.count)
        reader->known->is_off = reader->profile->modules.count != reader->modules_above;
    TRY(heap_records_finish(&reader->records));
    maps_assign(reader->profile);
    return NULL;
}

static struct error *read_input(const struct input *input, struct profile *profile, bool has_names)
{
    struct reader reader = {.lines = lines_of_input(input),
                            .profile = profile,
                            .rows.profile = profile,
                            .known = input->known_stacks,
                            .has_names = has_names};
    reader.records = (struct heap_records){.lines = &reader.lines, .profile = profile};
    struct error *error = read_lines(&reader);
    heap_records_free(&reader.records);
    rows_free(&reader.rows);
    return error;
}

struct error *heap_read(const struct input *input, struct profile *profile)
{
    return read_input(input, profile, false);
}

struct error *heap_read_named(const struct input *input, struct profile *profile)
{
    return read_input(input, profile, true);
}
