#include "codec/trace/bpftrace.h"

#include <inttypes.h>

#include "util/intern.h"
#include "util/lines.h"

static bool is_message(struct cursor line)
{
    static const char *const starts[] = {"Attach", "Error", "ERROR", "WARNING", "Lost ", "^C", "#"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (cursor_take(&line, starts[i]))
            return true;
    return false;
}

static bool is_indented(struct cursor line)
{
    return !cursor_done(line) && (*line.at == ' ' || *line.at == '\t');
}

static bool parse_header(struct cursor line, struct bpftrace_sample *header)
{
    header->timed = *line.at != '@';
    if (!header->timed)
        return memchr(line.at, '[', cursor_size(line)) && strchr("[,", line.end[-1]);
    if (!cursor_signed(&line, &header->time) || header->time < 0 || !is_indented(line))
        return false;
    cursor_skip_blanks(&line);
    return cursor_unsigned(&line, &header->thread) && cursor_done(line);
}

/* "]: 42", perhaps after the last parts of the key. */
static bool parse_count(struct cursor line, int64_t *count)
{
    struct cursor digits = cursor_last_word(&line);
    line = cursor_trim(line);
    return cursor_drop_suffix(&line, "]:") && cursor_signed(&digits, count) && cursor_done(digits);
}

static const struct bpftrace_sample *close_sample(struct bpftrace_parser *parser)
{
    struct trace_frames spare = parser->finished.frames;
    parser->finished = parser->open;
    parser->open = (struct bpftrace_sample){.frames = {spare.items, 0, spare.capacity}};
    parser->is_open = false;
    return &parser->finished;
}

const struct bpftrace_sample *bpftrace_finish(struct bpftrace_parser *parser)
{
    return parser->is_open && parser->open.timed ? close_sample(parser) : NULL;
}

static struct error *add_frame(struct bpftrace_parser *parser, struct cursor line)
{
    if (!parser->is_open)
        return error_new("this frame follows no 'NANOSECONDS TID' line");
    if (parser->open.frames.count == PROFILE_MAX_DEPTH)
        return error_new("a stack is over the limit of %d frames", PROFILE_MAX_DEPTH);
    /* ustack(perf) gives perf's form, which ends with the module. */
    struct trace_frame frame;
    if (line.end[-1] != ')' || !trace_parse_perf_frame(line, &frame)) {
        frame = (struct trace_frame){0};
        trace_parse_symbol(cursor_trim(line), &frame);
    }
    vector_push(&parser->open.frames, frame);
    return NULL;
}

struct error *bpftrace_feed(struct bpftrace_parser *parser, struct cursor line,
                            const struct bpftrace_sample **sample)
{
    *sample = NULL;
    cursor_take(&line, "\xef\xbb\xbf");
    while (!cursor_done(line) && strchr(" \t\r\n", line.end[-1]))
        line.end--;
    if (cursor_done(line)) {
        /* A stack begins with a line break, so a blank line may also come before the frames. */
        if (parser->open.frames.count)
            *sample = bpftrace_finish(parser);
        return NULL;
    }
    if (is_indented(line))
        return add_frame(parser, line);
    if (is_message(line))
        return NULL;
    struct bpftrace_sample header = {.count = 1};
    bool in_entry = parser->is_open && !parser->open.timed;
    if (in_entry || (*line.at == '@' && parse_count(line, &header.count))) {
        /* Between two stacks of one key stands a comma. An empty stack takes a single line. */
        if (!in_entry)
            *sample = bpftrace_finish(parser);
        if (!*sample && parse_count(line, &parser->open.count))
            *sample = close_sample(parser);
        return NULL;
    }
    if (!parse_header(line, &header))
        return *line.at == '@' ? NULL
                               : error_new("expected 'NANOSECONDS TID' or an indented frame");
    *sample = bpftrace_finish(parser);
    header.frames = parser->open.frames;
    parser->open = header;
    parser->is_open = true;
    return NULL;
}

void bpftrace_free(struct bpftrace_parser *parser)
{
    vector_free(&parser->open.frames);
    vector_free(&parser->finished.frames);
}

bool bpftrace_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    bool after_header = false;
    for (struct cursor line; lines_next(&lines, &line);) {
        struct bpftrace_sample header;
        /* A frame has an offset, an address or a module. */
        if (is_indented(line))
            return after_header && (trace_frame_is_whole(line) || cursor_drop_suffix(&line, "+0"));
        if (is_message(line))
            continue;
        after_header = parse_header(line, &header);
        if (!after_header && *line.at != '@')
            return false;
    }
    return false;
}

static void add_sample(struct profile *profile, const struct bpftrace_sample *traced)
{
    if (!traced)
        return;
    struct sample *sample =
        trace_add_sample(profile, traced->frames.items, traced->frames.count, traced->count);
    sample->time = traced->time;
    sample->thread = traced->timed ? intern_format("%" PRIu64, traced->thread) : NULL;
    profile->timed &= traced->timed;
}

/* For a last line without its newline. */
static bool looks_whole(struct cursor line)
{
    int64_t count;
    return is_indented(line) ? trace_frame_is_whole(line)
                             : is_message(line) || parse_count(line, &count);
}

static struct error *read_lines(struct bpftrace_parser *parser, struct lines *lines,
                                struct profile *profile)
{
    for (struct cursor line; lines_next(lines, &line);) {
        if (lines->unterminated && !looks_whole(line))
            return lines_cut(lines, "a sample");
        const struct bpftrace_sample *sample;
        struct error *error = bpftrace_feed(parser, line, &sample);
        TRY(error_context(error, "%s:%zu", lines->name, lines->number));
        add_sample(profile, sample);
    }
    TRY(lines_finish(lines));
    add_sample(profile, bpftrace_finish(parser));
    if (parser->is_open)
        return lines_cut(lines, "a map's entry");
    lines_warn_if_unterminated(lines);
    return NULL;
}

struct error *bpftrace_read(const struct input *input, struct profile *profile)
{
    struct lines lines = lines_of_input(input);
    struct bpftrace_parser parser = {0};
    profile_add_type(profile, "samples", "count");
    profile->timed = true;
    struct error *error = read_lines(&parser, &lines, profile);
    bpftrace_free(&parser);
    if (profile->timed)
        trace_order_by_time(profile);
    return error;
}
