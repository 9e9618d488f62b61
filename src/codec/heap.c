#include "codec/heap.h"

#include "codec/heap_records.h"
#include "codec/maps.h"

static const char signature[] = "heap profile:";

struct reader {
    struct lines lines;
    struct profile *profile;
    struct heap_records records;
    struct map location_of_address; /* Plus 1. Faster than profile_add_location alone. */
    VECTOR(uint32_t) stack;
    bool in_map;
};

bool heap_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    return lines_next(&lines, &line) && cursor_take(&line, signature);
}

static bool take_mark(struct cursor *line, char mark)
{
    cursor_skip_blanks(line);
    return cursor_take_byte(line, mark);
}

static bool take_count(struct cursor *line, int64_t *count)
{
    cursor_skip_blanks(line);
    return cursor_signed(line, count) && *count >= 0;
}

/* "1: 2 [3: 4] @" */
static bool take_counts(struct cursor *line, int64_t *values)
{
    return take_count(line, &values[HEAP_INUSE_OBJECTS]) && take_mark(line, ':') &&
           take_count(line, &values[HEAP_INUSE_SPACE]) && take_mark(line, '[') &&
           take_count(line, &values[HEAP_ALLOC_OBJECTS]) && take_mark(line, ':') &&
           take_count(line, &values[HEAP_ALLOC_SPACE]) && take_mark(line, ']') &&
           take_mark(line, '@');
}

static struct error *cut_inside(const struct reader *reader, const char *part)
{
    return lines_error(&reader->lines, "the file is cut: it ends inside %s; was the disk full?",
                       part);
}

static struct error *read_header(struct reader *reader)
{
    struct cursor line;
    int64_t totals[HEAP_PEAK_SPACE];
    if (!lines_next(&reader->lines, &line) || reader->lines.unterminated)
        return cut_inside(reader, "the header");
    if (!cursor_take(&line, signature) || !take_counts(&line, totals))
        return lines_error(&reader->lines, "the header is malformed");
    struct cursor variant = cursor_trim(line), kind = cursor_until(&variant, '/');
    if (!cursor_equals(kind, "heapprofile"))
        return lines_error(&reader->lines, "heap profiles of the kind '%.*s' are not supported",
                           (int)cursor_size(kind), kind.at);
    profile_add_heap_types(reader->profile);
    reader->profile->period = 1;
    return NULL;
}

static uint32_t locate(struct reader *reader, uint64_t return_address)
{
    uint64_t *known = map_at(&reader->location_of_address, return_address);
    if (!*known) {
        uint64_t address = return_address ? return_address - 1 : 0;
        *known = 1 + profile_add_location(reader->profile, NO_MODULE, address, NULL, 0);
    }
    return *known - 1;
}

static struct error *read_row(struct reader *reader, struct cursor line)
{
    int64_t values[HEAP_PEAK_SPACE];
    if (!take_counts(&line, values))
        return lines_error(&reader->lines, "expected a row like '1: 64 [2: 128] @ 0x401000'");
    reader->stack.count = 0;
    for (cursor_skip_blanks(&line); !cursor_done(line); cursor_skip_blanks(&line)) {
        uint64_t address;
        if (!cursor_hex(&line, &address))
            return lines_error(&reader->lines, "address %zu of the row is not a 64-bit hex number",
                               reader->stack.count + 1);
        vector_push(&reader->stack, locate(reader, address));
    }
    struct sample *sample =
        profile_add_sample(reader->profile, reader->stack.items, reader->stack.count);
    memcpy(sample->values, values, sizeof(values));
    /* gperftools records every allocation. A snapshot says for itself. */
    sample->exact = !reader->profile->snapshot.version;
    return NULL;
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    bool is_snapshot = reader->profile->snapshot.version;
    if (reader->records.ended)
        return lines_error(&reader->lines,
                           "there is text after the end mark; were two files joined?");
    if (reader->lines.unterminated && !cursor_equals(line, "# end") &&
        (is_snapshot || !reader->in_map))
        return cut_inside(reader, reader->in_map    ? "the memory map"
                                  : *line.at == '#' ? "a record"
                                                    : "a row");
    if (cursor_take_byte(&line, '#'))
        return heap_records_read(&reader->records, line);
    if (reader->in_map) {
        if (!is_snapshot)
            maps_read_line(line, reader->profile);
        return NULL;
    }
    reader->in_map = maps_is_heading(line);
    return reader->in_map ? NULL : read_row(reader, line);
}

static struct error *read_lines(struct reader *reader)
{
    TRY(read_header(reader));
    for (struct cursor line; lines_next(&reader->lines, &line);)
        TRY(read_line(reader, line));
    TRY(lines_finish(&reader->lines));
    bool is_snapshot = reader->profile->snapshot.version;
    if (is_snapshot ? !reader->records.ended : !reader->in_map)
        return lines_error(&reader->lines, "the file is cut: it has no %s; was the disk full?",
                           is_snapshot ? "end mark" : "memory map");
    TRY(heap_records_finish(&reader->records));
    maps_assign(reader->profile);
    return NULL;
}

struct error *heap_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.lines = lines_of(input->name, input->bytes), .profile = profile};
    reader.records = (struct heap_records){.lines = &reader.lines, .profile = profile};
    struct error *error = read_lines(&reader);
    heap_records_free(&reader.records);
    map_free(&reader.location_of_address);
    vector_free(&reader.stack);
    return error;
}
