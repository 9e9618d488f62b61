#include "codec/trace/perf.h"

#include "codec/trace.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

enum { ADDRESS_WIDTH = 16 };

/* "command pid/tid [cpu] seconds: period event: rest", of which -F may leave out most. */
struct header {
    struct cursor command, event, rest;
    int64_t time, period, pid;
    bool has_time, has_period;
};

struct reader {
    struct lines lines;
    struct profile *profile;
    VECTOR(const char *) events; /* Type 1 + i is that of event i. */
    struct header header;
    struct trace_frames frames;
    bool has_header, has_odd_frame;
    bool has_modules; /* The last frame ended with one, in brackets. */
};

static bool parse_time(struct cursor word, int64_t *nanoseconds)
{
    uint64_t seconds;
    if (!cursor_drop_suffix(&word, ":") || !cursor_unsigned(&word, &seconds) ||
        seconds > 9000000000 || !cursor_take_byte(&word, '.') || cursor_done(word))
        return false;
    *nanoseconds = seconds * 1000000000;
    for (int64_t scale = 100000000; !cursor_done(word); word.at++, scale /= 10) {
        if (*word.at < '0' || *word.at > '9')
            return false;
        *nanoseconds += scale * (*word.at - '0');
    }
    return true;
}

static bool parse_ids(struct cursor word, int64_t *pid)
{
    int64_t thread;
    return cursor_signed(&word, pid) &&
           (!cursor_take_byte(&word, '/') || cursor_signed(&word, &thread)) && cursor_done(word);
}

static bool is_processor(struct cursor word)
{
    int64_t number;
    return cursor_take_byte(&word, '[') && cursor_signed(&word, &number) &&
           cursor_equals(word, "]");
}

static void parse_event(struct cursor rest, struct header *header)
{
    header->rest = rest;
    struct cursor word = cursor_word(&rest), digits = word;
    bool is_number = cursor_signed(&digits, &header->period) && cursor_done(digits);
    if (is_number)
        word = cursor_word(&rest);
    bool is_event = cursor_drop_suffix(&word, ":");
    /* A number before anything else is the sample's address. */
    header->has_period = is_number && (is_event || cursor_done(word));
    if (is_event)
        header->event = word;
    if (is_event || header->has_period)
        header->rest = rest;
}

/* A command may hold spaces and digits, so the time is the anchor if there is one. */
static bool parse_timed_header(struct cursor line, struct header *header)
{
    *header = (struct header){.has_time = true};
    struct cursor rest = line, word;
    do
        word = cursor_word(&rest);
    while (!cursor_done(word) && !parse_time(word, &header->time));
    if (cursor_done(word))
        return false;
    struct cursor before = {line.at, word.at};
    header->command = before;
    if (is_processor(word = cursor_last_word(&before))) {
        header->command = before;
        word = cursor_last_word(&before);
    }
    if (parse_ids(word, &header->pid))
        header->command = before;
    parse_event(rest, header);
    return true;
}

static bool parse_plain_header(struct cursor line, struct header *header)
{
    *header = (struct header){.command = line};
    cursor_word(&line);
    struct cursor word;
    do
        word = cursor_word(&line);
    while (!cursor_done(word) && !parse_ids(word, &header->pid));
    if (cursor_done(word))
        return false;
    header->command.end = word.at;
    struct cursor rest = line;
    parse_event(is_processor(cursor_word(&rest)) ? rest : line, header);
    return true;
}

static bool ends_with_bracket(struct cursor line)
{
    return !cursor_done(line) && line.end[-1] == ')';
}

static bool parse_whole_frame(struct cursor line, struct trace_frame *frame)
{
    return ends_with_bracket(line) && trace_parse_perf_frame(line, frame);
}

/* Drops what -F adds after a frame: all that follows its module, or registers and instructions. */
static struct cursor without_later_fields(struct cursor text)
{
    const char *module_end = NULL;
    bool has_module = false;
    for (struct cursor rest = text; !cursor_done(rest);) {
        const char *field = rest.at;
        struct cursor word = cursor_word(&rest);
        if (cursor_take(&word, "ABI:") || cursor_equals(word, "ilen:") ||
            cursor_equals(word, "insn:"))
            return (struct cursor){text.at, module_end ?: field};
        has_module |= cursor_take(&word, "(/") || cursor_take(&word, "([");
        if (has_module && ends_with_bracket(word))
            module_end = word.end;
    }
    return (struct cursor){text.at, module_end ?: text.end};
}

/* Without -g the header holds the sample's one frame, among other fields. Several of those are
 * numbers 16 columns wide, and the frame's address is the last of them. */
static bool parse_own_frame(const struct header *header, struct trace_frame *frame)
{
    struct cursor rest = without_later_fields(header->rest), text = rest;
    while (!cursor_done(rest)) {
        const char *field = rest.at;
        struct cursor word = cursor_word(&rest);
        uint64_t address;
        if (word.end - field > ADDRESS_WIDTH && cursor_hex(&word, &address) && cursor_done(word) &&
            !cursor_done(rest))
            text.at = field;
    }
    bool is_frame = trace_parse_perf_frame(text, frame);
    frame->is_absolute = true; /* Only in a stack does perf give offsets. */
    return is_frame;
}

/* Frames begin with a tab, unless the text was pasted. Without -g, the header is padded with spaces
 * and ends with the frame. */
static bool parse_header(struct cursor line, struct header *header)
{
    if (*line.at == '\t')
        return false;
    if (parse_timed_header(line, header))
        return true;
    struct trace_frame frame;
    if (!parse_plain_header(line, header))
        return false;
    /* A command such as "dd" is also an address. */
    return (parse_own_frame(header, &frame) && frame.module) ||
           (*line.at != ' ' && !parse_whole_frame(line, &frame));
}

/* What --header, the --show-*-events flags and -F +srccode add. */
static bool is_comment(struct cursor line)
{
    uint64_t number;
    if (*line.at != '\t' && memmem(line.at, cursor_size(line), "PERF_RECORD_", 12))
        return true;
    if (cursor_take_byte(&line, '|'))
        return cursor_unsigned(&line, &number);
    return cursor_take_byte(&line, '#') && (cursor_done(line) || *line.at == ' ');
}

/* perf writes an address without "0x" after a tab, padded to its width, and a module as a path or
 * in square brackets. */
static bool is_surely_frame(struct cursor line, const struct header *header)
{
    struct trace_frame frame;
    struct cursor rest = cursor_trim(line);
    if (cursor_take(&rest, "0x") || !trace_parse_perf_frame(line, &frame))
        return false;
    bool is_aligned = *line.at == '\t' && cursor_word(&rest).end - line.at == 1 + ADDRESS_WIDTH;
    if (is_aligned || (header->has_time && (*line.at == '\t' || *line.at == ' ')))
        return true;
    return frame.module ? strchr("/[.", *frame.module) != NULL
                        : frame.inlined || cursor_drop_suffix(&line, " ([unknown])");
}

/* Many logs have lines like perf's headers, so one must have a period, or a frame in it or under
 * it. */
bool perf_detect(struct cursor head)
{
    enum { MOST_EMPTY_SAMPLES = 100 };
    struct lines lines = lines_of("", head);
    struct header header = {0}, next;
    struct trace_frame frame;
    size_t count = 0;
    for (struct cursor line; count < MOST_EMPTY_SAMPLES && lines_next(&lines, &line);) {
        if (is_comment(line))
            continue;
        if (!parse_header(line, &next))
            return count && is_surely_frame(line, &header);
        if (count++ && !(header.has_time && next.has_time))
            return false;
        header = next;
        bool has_event = header.has_time && !cursor_done(header.event);
        if (has_event && header.has_period)
            return true;
        /* Without -g, perf pads a frame's address with blanks. */
        bool is_padded = memmem(header.rest.at, cursor_size(header.rest), "  ", 2);
        if (parse_own_frame(&header, &frame) &&
            (frame.module ? strchr("/[.", *frame.module) != NULL
                          : header.has_time && frame.function && is_padded))
            return true;
    }
    return false;
}

static size_t find_event(const struct reader *reader, struct cursor name)
{
    size_t index = 0;
    while (index < reader->events.count && !cursor_equals(name, reader->events.items[index]))
        index++;
    return index;
}

/* Samples of different events have no meaningful sum, so each event gets a type. */
static struct error *add_types(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct lines lines = reader->lines;
    bool has_periods = true;
    for (struct cursor line; lines_next(&lines, &line);) {
        struct header header;
        if (is_comment(line) || !parse_header(line, &header))
            continue;
        has_periods &= header.has_period;
        if (cursor_done(header.event) || find_event(reader, header.event) < reader->events.count)
            continue;
        if (reader->events.count + 1 == PROFILE_MAX_TYPES)
            return lines_error(&lines, "there are over %d events", PROFILE_MAX_TYPES - 1);
        vector_push(&reader->events, intern_cursor(header.event));
    }
    if (reader->events.count == 1 && !has_periods)
        reader->events.count = 0;
    profile_add_type(profile, "samples", "count");
    for (size_t i = 0; i < reader->events.count; i++) {
        const char *name = reader->events.items[i];
        bool is_time = text_starts_with(name, "cpu-clock") || text_starts_with(name, "task-clock");
        profile_add_type(profile, name, is_time && has_periods ? "nanoseconds" : "count");
    }
    /* As in perf report, a sample weighs as much as its period. */
    profile->default_type = reader->events.count > 0;
    return NULL;
}

static void close_sample(struct reader *reader)
{
    if (!reader->has_header)
        return;
    const struct header *header = &reader->header;
    struct profile *profile = reader->profile;
    struct trace_frame frame;
    if (!reader->frames.count && parse_own_frame(header, &frame))
        vector_push(&reader->frames, frame);
    /* An inlined function shares its address and module with its caller. perf also gives the mark
     * to an outermost function whose name in DWARF is not its symbol's. */
    for (size_t i = reader->frames.count; i--;) {
        struct trace_frame *callee = &reader->frames.items[i];
        callee->inlined &= i + 1 < reader->frames.count && callee[1].address == callee->address;
        if (callee->inlined)
            callee->module = callee[1].module;
    }
    struct sample *sample =
        trace_add_sample(profile, reader->frames.items, reader->frames.count, 1);
    struct cursor command = cursor_trim(header->command);
    if (!cursor_done(command))
        sample->thread = intern_cursor(command);
    sample->time = header->time;
    profile->timed &= header->has_time;
    profile->snapshot.pid = profile->snapshot.pid ?: header->pid;
    size_t event = find_event(reader, header->event);
    if (event < reader->events.count)
        sample->values[1 + event] = header->has_period ? header->period : 1;
    reader->frames.count = 0;
}

/* With -F +srcline, "file.c:12" or "module[address]" follows a frame. */
static bool read_source_line(struct reader *reader, struct cursor line)
{
    bool inlined = cursor_drop_suffix(&line, " (inlined)");
    line = cursor_trim(line);
    if (cursor_drop_suffix(&line, "]") || cursor_drop_suffix(&line, ":0") ||
        cursor_drop_suffix(&line, ":?"))
        return true;
    uint32_t number = cursor_drop_line_number(&line);
    struct trace_frame own;
    if (number && !reader->frames.count && parse_own_frame(&reader->header, &own))
        vector_push(&reader->frames, own);
    if (!number || !reader->frames.count)
        return number;
    struct trace_frame *frame = &reader->frames.items[reader->frames.count - 1];
    frame->file = intern_cursor(line);
    frame->line = number;
    frame->inlined |= inlined;
    return true;
}

/* A last line without its newline is whole if it has a module, or the lines before it have none. */
static bool is_cut(const struct reader *reader, struct cursor line, bool is_header)
{
    if (!reader->lines.unterminated || ends_with_bracket(without_later_fields(line)) ||
        (is_header && line.end[-1] == ':'))
        return false;
    return reader->has_modules || memmem(line.at, cursor_size(line), " (", 2);
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    struct lines *lines = &reader->lines;
    struct header header;
    struct trace_frame frame;
    bool is_header = parse_header(line, &header);
    if (is_header || trace_parse_perf_frame(line, &frame)) {
        if (is_cut(reader, line, is_header))
            return lines_cut(lines, "a sample");
        if (!is_header || !cursor_done(header.rest))
            reader->has_modules = ends_with_bracket(line);
        if (!is_header) {
            vector_push(&reader->frames, frame);
            return NULL;
        }
        close_sample(reader);
        reader->header = header;
        reader->has_header = true;
        return NULL;
    }
    if (*line.at != '\t' && read_source_line(reader, line))
        return NULL;
    if (lines->unterminated)
        return lines_cut(lines, "a sample");
    if (*line.at == '\t') {
        /* It stays as a frame, so that its caller does not seem to call its callee. */
        if (!reader->has_odd_frame)
            error_warn("%s:%zu: this line is no frame like '401000 main+0x4 (/bin/app)'; such "
                       "lines are read as [unknown]",
                       lines->name, lines->number);
        reader->has_odd_frame = true;
        vector_extend(&reader->frames, 1);
        return NULL;
    }
    /* Other fields of -F are indented too. */
    return *line.at == ' '
               ? NULL
               : lines_error(lines, "expected a line like 'app 12 3.456: cycles:', or a frame");
}

static struct error *read_lines(struct reader *reader)
{
    TRY(add_types(reader));
    struct lines *lines = &reader->lines;
    for (struct cursor line; lines_next(lines, &line);)
        if (!is_comment(line))
            TRY(read_line(reader, line));
    close_sample(reader);
    return lines_finish(lines);
}

struct error *perf_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.lines = lines_of_input(input), .profile = profile};
    profile->timed = true;
    struct error *error = read_lines(&reader);
    vector_free(&reader.events);
    vector_free(&reader.frames);
    TRY(error);
    if (profile->timed)
        trace_order_by_time(profile);
    if (profile->types.count == 2 && profile->samples.count) {
        profile->period_type = profile->types.items[1];
        profile->period = profile->samples.items[profile->samples.count / 2].values[1];
    }
    return NULL;
}
