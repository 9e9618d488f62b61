#include "codec/trace/dtrace.h"

#include "codec/trace.h"
#include "util/intern.h"
#include "util/lines.h"

/* "execname pid milliseconds: probe:" */
struct header {
    struct cursor command, probe;
    int64_t pid, time;
};

struct reader {
    struct lines lines;
    struct profile *profile;
    struct header header;
    struct trace_frames frames;
    bool has_header;
};

static bool is_whole_number(struct cursor word, int64_t *number)
{
    return cursor_signed(&word, number) && cursor_done(word) && *number >= 0;
}

static bool parse_header(struct cursor line, struct header *header)
{
    if (*line.at == ' ' || *line.at == '\t' || !cursor_drop_suffix(&line, ":"))
        return false;
    header->probe = cursor_last_word(&line);
    struct cursor time = cursor_last_word(&line), pid = cursor_last_word(&line);
    header->command = cursor_trim(line);
    return cursor_drop_suffix(&time, ":") && is_whole_number(time, &header->time) &&
           !__builtin_mul_overflow(header->time, 1000000, &header->time) &&
           is_whole_number(pid, &header->pid) && !cursor_done(header->command);
}

/* "module`symbol+0x1c", "0x401000" or "0x401000 name" */
static bool parse_frame(struct cursor line, struct trace_frame *frame)
{
    *frame = (struct trace_frame){0};
    if (*line.at != ' ' && *line.at != '\t')
        return false;
    line = cursor_trim(line);
    struct cursor rest = line;
    if (cursor_take(&rest, "0x") || cursor_take(&rest, "0X"))
        return trace_parse_perf_frame(line, frame);
    struct cursor module = cursor_until(&rest, '`');
    if (cursor_done(rest))
        return false;
    frame->module = intern_cursor(module);
    trace_parse_symbol(rest, frame);
    return true;
}

/* What dtrace prints of its own accord, without -q. */
static bool is_message(struct cursor line)
{
    struct cursor rest = line;
    int64_t number;
    if (cursor_take(&rest, "#") || cursor_take(&rest, "dtrace:") || cursor_take(&rest, "^C"))
        return true;
    struct cursor first = cursor_word(&rest), second = cursor_word(&rest);
    return (cursor_equals(first, "CPU") && cursor_equals(second, "ID")) ||
           (is_whole_number(first, &number) && is_whole_number(second, &number) &&
            memchr(rest.at, ':', cursor_size(rest)));
}

/* Unlike code or prose, which quote with backticks and list hex numbers too. */
static bool is_surely_frame(struct cursor line)
{
    struct trace_frame frame;
    struct cursor symbol = cursor_trim(line), module = cursor_until(&symbol, '`');
    if (!parse_frame(line, &frame) || cursor_done(module))
        return false;
    return cursor_done(symbol) || (!memchr(module.at, ' ', cursor_size(module)) &&
                                   !memchr(symbol.at, '`', cursor_size(symbol)));
}

/* A sample's header, or else an aggregate: frames, and then their count. */
bool dtrace_detect(struct cursor head)
{
    enum { MOST_FRAMES = 1000 };
    struct lines lines = lines_of("", head);
    size_t depth = 0;
    for (struct cursor line; depth < MOST_FRAMES && lines_next(&lines, &line);) {
        struct header header;
        int64_t count;
        if (!depth && parse_header(line, &header))
            return true;
        if (!depth && is_message(line))
            continue;
        if (depth ? *line.at != ' ' && *line.at != '\t' : !is_surely_frame(line))
            return false;
        if (is_whole_number(cursor_trim(line), &count))
            return true;
        depth++;
    }
    return false;
}

/* "profile-1ms", "tick-97hz" and "profile-997" give the period. */
static int64_t period_of(struct cursor probe)
{
    static const struct {
        const char *suffix;
        int64_t nanoseconds;
    } units[] = {{"ns", 1},       {"nsec", 1},       {"us", 1000},      {"usec", 1000},
                 {"ms", 1000000}, {"msec", 1000000}, {"s", 1000000000}, {"sec", 1000000000}};
    int64_t number;
    cursor_until(&probe, '-');
    if (!cursor_signed(&probe, &number) || number <= 0 || number > 1000000000)
        return 0;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (cursor_equals(probe, units[i].suffix))
            return number * units[i].nanoseconds;
    return cursor_done(probe) || cursor_equals(probe, "hz") ? 1000000000 / number : 0;
}

static void close_sample(struct reader *reader, int64_t count)
{
    const struct header *header = &reader->header;
    struct profile *profile = reader->profile;
    struct sample *sample =
        trace_add_sample(profile, reader->frames.items, reader->frames.count, count);
    profile->timed &= reader->has_header;
    if (reader->has_header) {
        sample->time = header->time;
        sample->thread = intern_cursor(header->command);
        profile->snapshot.pid = profile->snapshot.pid ?: header->pid;
        profile->period = profile->period ?: period_of(header->probe);
    }
    reader->frames.count = 0;
    reader->has_header = false;
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    struct header header;
    struct trace_frame frame = {0};
    int64_t count;
    bool is_count = is_whole_number(cursor_trim(line), &count);
    if (reader->lines.unterminated && !is_count && !is_message(line) && !trace_frame_is_whole(line))
        return lines_cut(&reader->lines, "a sample");
    if (parse_header(line, &header)) {
        if (reader->has_header)
            close_sample(reader, 1);
        reader->header = header;
        reader->has_header = true;
    } else if (is_count) {
        close_sample(reader, count);
    } else if (parse_frame(line, &frame)) {
        vector_push(&reader->frames, frame);
    } else if (!is_message(line)) {
        if (*line.at != ' ' && *line.at != '\t')
            return lines_error(&reader->lines,
                               "expected a line like 'app 12 3456: profile-1ms:', or a frame");
        /* ustack helpers print names in any form. */
        trace_parse_symbol(cursor_trim(line), &frame);
        vector_push(&reader->frames, frame);
    }
    return NULL;
}

static struct error *read_lines(struct reader *reader)
{
    for (struct cursor line; lines_next(&reader->lines, &line);)
        TRY(read_line(reader, line));
    TRY(lines_finish(&reader->lines));
    if (reader->has_header)
        close_sample(reader, 1);
    if (reader->frames.count)
        return lines_cut(&reader->lines, "a stack");
    lines_warn_if_unterminated(&reader->lines);
    return NULL;
}

struct error *dtrace_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.lines = lines_of_input(input), .profile = profile};
    profile_add_type(profile, "samples", "count");
    profile->timed = true;
    struct error *error = read_lines(&reader);
    vector_free(&reader.frames);
    if (profile->timed)
        trace_order_by_time(profile);
    if (profile->period)
        profile->period_type = (struct sample_type){intern("cpu"), intern("nanoseconds")};
    return error;
}
