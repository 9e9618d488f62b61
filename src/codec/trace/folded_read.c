#include "codec/trace/folded.h"

#include <math.h>

#include "codec/trace.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/map.h"

struct reader {
    struct lines lines;
    struct profile *profile;
    struct map location_of_name; /* Plus 1. */
    VECTOR(uint32_t) stack;
    struct keyset stacks; /* As text; one for each sample. */
    size_t read, skipped, first_skipped, rounded, two_counts;
};

static bool is_comment(struct cursor line)
{
    return (cursor_take(&line, "#") || cursor_take(&line, "//")) &&
           (cursor_done(line) || *line.at == ' ');
}

/* Leaves the stack. A name may hold spaces, so the count is the last word. */
static bool take_count(struct cursor *line, int64_t *count, bool *rounded)
{
    struct cursor digits = cursor_last_word(line), whole = digits;
    *line = cursor_trim(*line);
    *rounded = false;
    if (cursor_done(*line))
        return false;
    if (cursor_signed(&whole, count) && cursor_done(whole))
        return true;
    double real;
    if (!cursor_real(&digits, &real) || !cursor_done(digits))
        return false;
    /* profile_check refuses anything near the caps. */
    *count = llround(fmax(fmin(real, 0x1p62), -0x1p62));
    *rounded = (double)*count != real;
    return true;
}

/* In prose and in code, a blank follows a semicolon. */
static bool joins_frames(struct cursor stack)
{
    for (cursor_until(&stack, ';'); !cursor_done(stack); cursor_until(&stack, ';'))
        if (*stack.at != ' ' && *stack.at != '\t')
            return true;
    return false;
}

/* Whether it could be a function's name, unlike a label, a row of numbers or a sentence. */
static bool is_one_name(struct cursor name)
{
    double number;
    struct cursor rest = name;
    bool is_number = !cursor_take(&rest, "0x") && cursor_real(&rest, &number);
    if (is_number || strchr(":=,", name.end[-1]))
        return false;
    for (int depth = 0; !cursor_done(name);) {
        if (cursor_take(&name, "operator ") || cursor_take(&name, " const"))
            continue;
        char letter = *name.at++;
        depth += !!strchr("<([{", letter) - !!strchr(">)]}", letter);
        if (letter == '\t' || (letter == ' ' && depth <= 0 && !strchr("([", *name.at)))
            return false;
    }
    return true;
}

/* Much text has a number at the end of each line. So most lines must join frames or be one name,
 * and if none joins frames, every line must have a count. A list of counters, such as
 * /proc/vmstat, also has many zeros, which a profiler does not write. */
bool folded_detect(struct cursor head)
{
    enum { LINES_TRIED = 200 };
    struct lines lines = lines_of("", head);
    size_t stacks = 0, names = 0, others = 0, bad = 0, zeros = 0;
    struct cursor line;
    while (stacks + names + others + bad < LINES_TRIED && lines_next(&lines, &line)) {
        int64_t count = -1;
        bool rounded = false;
        if (memchr(line.at, 0, cursor_size(line)))
            return false;
        if (is_comment(line))
            continue;
        if (!take_count(&line, &count, &rounded))
            bad += !lines.unterminated;
        else if (joins_frames(line))
            stacks++;
        else if (is_one_name(line))
            names++;
        else
            others++;
        zeros += !count && !rounded;
    }
    if (stacks)
        return stacks + names >= others + bad;
    /* A profile of one function may give it any name. */
    return !bad && ((names > others && zeros < 2) || names + others == 1);
}

static uint32_t locate(struct reader *reader, struct cursor text)
{
    const char *name = intern_cursor(text);
    uint64_t *known = map_at(&reader->location_of_name, (uintptr_t)name);
    if (!*known) {
        struct frame frame = trace_named_frame(name, NULL);
        *known = 1 + profile_add_location(reader->profile, NO_MODULE, 0, &frame, 1);
    }
    return *known - 1;
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    int64_t count, other;
    bool rounded;
    if (!take_count(&line, &count, &rounded)) {
        if (!reader->skipped++)
            reader->first_skipped = reader->lines.number;
        return reader->lines.unterminated ? lines_cut(&reader->lines, "a stack") : NULL;
    }
    reader->rounded += rounded;
    reader->two_counts += take_count(&(struct cursor){line.at, line.end}, &other, &rounded);
    reader->read++;
    uint32_t index = keyset_add(&reader->stacks, line.at, cursor_size(line));
    if (index < reader->profile->samples.count) {
        int64_t *sum = reader->profile->samples.items[index].values;
        if (__builtin_add_overflow(*sum, count, sum))
            return lines_error(&reader->lines, "the counts add up to more than the limit of 2^61");
        return NULL;
    }
    reader->stack.count = 0;
    while (!cursor_done(line)) {
        const char *separator = memrchr(line.at, ';', cursor_size(line));
        struct cursor name = {separator ? separator + 1 : line.at, line.end};
        if (!cursor_done(name))
            vector_push(&reader->stack, locate(reader, name));
        line.end = separator ?: line.at;
    }
    if (reader->stack.count > PROFILE_MAX_DEPTH)
        return lines_error(&reader->lines, "the stack is over the limit of %d frames",
                           PROFILE_MAX_DEPTH);
    profile_add_sample(reader->profile, reader->stack.items, reader->stack.count)->values[0] =
        count;
    return NULL;
}

static struct error *read_lines(struct reader *reader)
{
    const char *name = reader->lines.name;
    for (struct cursor line; lines_next(&reader->lines, &line);)
        if (!is_comment(line))
            TRY(read_line(reader, line));
    TRY(lines_finish(&reader->lines));
    if (reader->two_counts > 1 && reader->two_counts == reader->read)
        return error_new("%s: every line has two counts, as difffolded.pl writes; give the two "
                         "original files to 'heapsamp diff'",
                         name);
    if (reader->skipped)
        error_warn("%s:%zu: skipped this line, which does not end with a count%s", name,
                   reader->first_skipped,
                   reader->skipped > 1 ? intern_format(", and %zu more", reader->skipped - 1) : "");
    if (reader->rounded)
        error_warn("%s: counts with fractions were rounded", name);
    lines_warn_if_unterminated(&reader->lines);
    return NULL;
}

struct error *folded_read(const struct input *input, struct profile *profile)
{
    struct reader reader = {.lines = lines_of_input(input), .profile = profile};
    profile_add_type(profile, "samples", "count");
    struct error *error = read_lines(&reader);
    map_free(&reader.location_of_name);
    keyset_free(&reader.stacks);
    vector_free(&reader.stack);
    return error;
}
