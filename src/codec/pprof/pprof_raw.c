#include "codec/pprof/pprof_raw.h"

#include "codec/maps.h"
#include "codec/trace.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/map.h"

enum section { HEADER, TYPES, SAMPLES, LOCATIONS, MAPPINGS };

struct reader {
    struct lines lines;
    struct profile *profile;
    enum section section;
    struct map location_of_id; /* Plus 1. */
    VECTOR(uint32_t) stack;
    struct frame_list frames;
    uint32_t location; /* The one whose frames are being read, plus 1. */
};

bool pprof_raw_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    for (struct cursor line; lines_next(&lines, &line);)
        if (!cursor_take(&line, "Comment:") && !cursor_take(&line, "Doc:"))
            return cursor_take(&line, "PeriodType:") || cursor_take(&line, "Period:");
    return false;
}

static void read_header(struct profile *profile, struct cursor line)
{
    if (cursor_take(&line, "Period: "))
        cursor_signed(&line, &profile->period);
    if (cursor_take(&line, "PeriodType: ")) {
        profile->period_type.name = intern_cursor(cursor_word(&line));
        profile->period_type.unit = intern_cursor(cursor_word(&line));
    }
}

/* "alloc_space/bytes[dflt] inuse_space/bytes" */
static struct error *read_types(struct profile *profile, struct cursor line)
{
    bool chosen = false;
    for (struct cursor unit; !cursor_done(unit = cursor_word(&line));) {
        if (!chosen)
            profile->default_type = profile->types.count;
        chosen |= cursor_drop_suffix(&unit, "[dflt]");
        const char *name = intern_cursor(cursor_until(&unit, '/'));
        profile_add_type(profile, name, intern_cursor(unit));
    }
    return error_context(profile_check(profile), "%s", profile->source);
}

/* Samples come first, so a location is made when it is first named, and filled in later. */
static uint32_t locate(struct reader *reader, uint64_t id)
{
    uint64_t *known = map_at(&reader->location_of_id, id);
    if (!*known)
        *known = 1 + profile_add_location(reader->profile, NO_MODULE, id, NULL, 0);
    return *known - 1;
}

/* "4 2488234: 1 2 3", or a line of labels. */
static bool read_sample(struct reader *reader, struct cursor line)
{
    if (line.end[-1] == ']')
        return true;
    int64_t values[PROFILE_MAX_TYPES];
    size_t count = reader->profile->types.count;
    for (size_t i = 0; i < count; i++) {
        cursor_skip_blanks(&line);
        if (!cursor_signed(&line, &values[i]))
            return false;
    }
    if (!cursor_take_byte(&line, ':'))
        return false;
    reader->stack.count = 0;
    for (uint64_t id; cursor_skip_blanks(&line), cursor_unsigned(&line, &id);)
        vector_push(&reader->stack, locate(reader, id));
    struct sample *sample =
        profile_add_sample(reader->profile, reader->stack.items, reader->stack.count);
    memcpy(sample->values, values, count * sizeof(*values));
    return cursor_done(line);
}

static void close_location(struct reader *reader)
{
    if (reader->location && reader->frames.count) {
        reader->frames.items[reader->frames.count - 1].inlined = false;
        profile_set_frames(reader->profile, reader->location - 1, reader->frames.items,
                           reader->frames.count);
    }
    reader->frames.count = 0;
}

/* "1: 0x420cee M=1 name file.go:12 s=10", and for each outer frame a line from the name on. */
static void read_location(struct reader *reader, struct cursor line)
{
    struct cursor rest = line;
    uint64_t id, address;
    if (cursor_unsigned(&rest, &id) && cursor_take(&rest, ": ") && cursor_hex(&rest, &address)) {
        close_location(reader);
        reader->location = 1 + locate(reader, id);
        reader->profile->locations.items[reader->location - 1].address = address;
        if (cursor_take(&rest, " M="))
            cursor_unsigned(&rest, &id);
        cursor_take(&rest, " [F]");
        line = cursor_trim(rest);
    }
    const char *end = memmem(line.at, cursor_size(line), " s=", 3);
    if (!end)
        return;
    line.end = end;
    struct cursor file = cursor_last_word(&line);
    line = cursor_trim(line);
    struct frame frame = trace_named_frame(intern_cursor(line), NULL);
    frame.line = cursor_drop_line_number(&file);
    frame.file = intern_optional(intern_cursor(file));
    frame.inlined = true;
    if (!cursor_done(line))
        vector_push(&reader->frames, frame);
}

/* "1: 0x400000/0xfcb000/0x0 /bin/app buildid [FN]" */
static bool read_mapping(struct profile *profile, struct cursor line)
{
    struct module module = {0};
    cursor_until(&line, ' ');
    if (!cursor_hex(&line, &module.start) || !cursor_take_byte(&line, '/') ||
        !cursor_hex(&line, &module.end) || !cursor_take_byte(&line, '/') ||
        !cursor_hex(&line, &module.offset))
        return false;
    cursor_take_byte(&line, ' ');
    module.path = intern_optional(intern_cursor(cursor_until(&line, ' ')));
    profile_add_module(profile, &module);
    return true;
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    static const char *const ends[] = {
        [HEADER] = "Samples:", [SAMPLES] = "Locations", [LOCATIONS] = "Mappings", [MAPPINGS] = 0};
    if (ends[reader->section] && cursor_equals(line, ends[reader->section])) {
        close_location(reader);
        reader->section++;
        return NULL;
    }
    switch (reader->section) {
    case HEADER:
        read_header(reader->profile, line);
        return NULL;
    case TYPES:
        reader->section++;
        return read_types(reader->profile, line);
    case SAMPLES:
        return read_sample(reader, line) ? NULL
                                         : lines_error(&reader->lines, "the sample is malformed");
    case LOCATIONS:
        read_location(reader, line);
        return NULL;
    default:
        return read_mapping(reader->profile, line)
                   ? NULL
                   : lines_error(&reader->lines, "the mapping is malformed");
    }
}

static struct error *read_lines(struct reader *reader)
{
    for (struct cursor line; lines_next(&reader->lines, &line);) {
        if (reader->lines.unterminated)
            return lines_cut(&reader->lines, "a line");
        TRY(read_line(reader, cursor_trim(line)));
    }
    TRY(lines_finish(&reader->lines));
    if (reader->section != MAPPINGS)
        return lines_error(&reader->lines, "the file is cut: it has no mappings");
    maps_assign(reader->profile);
    return NULL;
}

struct error *pprof_raw_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.lines = lines_of_input(input), .profile = profile};
    struct error *error = read_lines(&reader);
    map_free(&reader.location_of_id);
    vector_free(&reader.stack);
    vector_free(&reader.frames);
    return error;
}
