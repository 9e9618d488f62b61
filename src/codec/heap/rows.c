#include "codec/heap/rows.h"

#include <math.h>

#include "util/intern.h"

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

bool rows_take_counts(struct cursor *line, int64_t values[HEAP_PEAK_SPACE])
{
    return take_count(line, &values[HEAP_INUSE_OBJECTS]) && take_mark(line, ':') &&
           take_count(line, &values[HEAP_INUSE_SPACE]) && take_mark(line, '[') &&
           take_count(line, &values[HEAP_ALLOC_OBJECTS]) && take_mark(line, ':') &&
           take_count(line, &values[HEAP_ALLOC_SPACE]) && take_mark(line, ']');
}

void rows_push_return(struct rows *rows, uint64_t return_address)
{
    uint64_t *known = map_at(&rows->location_of_address, return_address);
    if (!*known) {
        uint64_t address = return_address ? return_address - 1 : 0;
        *known = 1 + profile_add_location(rows->profile, NO_MODULE, address, NULL, 0);
    }
    vector_push(&rows->stack, *known - 1);
}

struct error *rows_read_stack(struct rows *rows, const struct lines *lines, struct cursor line)
{
    rows->stack.count = 0;
    for (cursor_skip_blanks(&line); !cursor_done(line); cursor_skip_blanks(&line)) {
        uint64_t address;
        if (!cursor_hex(&line, &address))
            return lines_error(lines, "address %zu of the row is not a 64-bit hex number",
                               rows->stack.count + 1);
        rows_push_return(rows, address);
    }
    return NULL;
}

void rows_read_go_frame(struct rows *rows, struct cursor line)
{
    uint64_t address, number = 0;
    if (!cursor_take(&line, "\t0x") || !cursor_hex(&line, &address))
        return;
    struct cursor function = cursor_word(&line), place = cursor_trim(line);
    uint64_t location = map_get(&rows->location_of_address, address + 1);
    const char *plus = memrchr(function.at, '+', cursor_size(function));
    const char *colon = memrchr(place.at, ':', cursor_size(place));
    if (!location || !plus || !colon)
        return;
    cursor_unsigned(&(struct cursor){colon + 1, place.end}, &number);
    struct frame frame = {.function = intern_bytes(function.at, plus - function.at),
                          .file = intern_bytes(place.at, colon - place.at),
                          .line = number};
    profile_set_frames(rows->profile, location - 1, &frame, 1);
}

void rows_read_java_frame(struct rows *rows, struct cursor line)
{
    uint64_t address;
    uint64_t location =
        cursor_hex(&line, &address) ? map_get(&rows->location_of_address, address) : 0;
    struct frame frame = {0};
    const char *open = memrchr(line.at, '(', cursor_size(line));
    if (open && open[-1] == ' ' && line.end[-1] == ')') {
        struct cursor place = {open + 1, line.end - 1};
        if (!cursor_drop_suffix(&place, ":-1"))
            frame.line = cursor_drop_line_number(&place);
        frame.file = intern_optional(intern_cursor(place));
        line.end = open;
    }
    line = cursor_trim(line);
    frame.function = intern_cursor(line);
    if (location && *frame.function)
        profile_set_frames(rows->profile, location - 1, &frame, 1);
}

void rows_unsample_pair(int64_t *values, double *variances, double interval, bool round_down)
{
    if (!values[0] || !values[1])
        return;
    double count = values[0], size = values[1] / count, chance = -expm1(-size / interval);
    for (size_t i = 0; i < 2; i++) {
        double estimate = values[i] / chance;
        variances[i] = estimate * estimate * (1 - chance) / count;
        /* profile_check refuses anything near the cap. */
        values[i] = (int64_t)fmin(estimate + (round_down ? 0 : 0.5), 0x1p62);
    }
}

void rows_unsample(struct sample *sample, double interval, bool round_down)
{
    for (size_t type = HEAP_ALLOC_OBJECTS; type <= HEAP_INUSE_OBJECTS; type += 2)
        rows_unsample_pair(sample->values + type, sample->variances + type, interval, round_down);
}

void rows_drop_unused_types(struct profile *profile)
{
    bool live = false;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const int64_t *values = profile->samples.items[i].values;
        if (values[HEAP_ALLOC_OBJECTS] || values[HEAP_ALLOC_SPACE])
            return;
        live |= values[HEAP_INUSE_SPACE] != 0;
    }
    if (!live)
        return;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        sample->values += HEAP_INUSE_OBJECTS;
        if (sample->variances)
            sample->variances += HEAP_INUSE_OBJECTS;
    }
    profile->types.items[0] = profile->types.items[HEAP_INUSE_OBJECTS];
    profile->types.items[1] = profile->types.items[HEAP_INUSE_SPACE];
    profile->types.count = 2;
    profile->default_type = 1;
}

void rows_free(struct rows *rows)
{
    map_free(&rows->location_of_address);
    vector_free(&rows->stack);
}
