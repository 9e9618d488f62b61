#include "codec/coz/coz.h"

#include "codec/coz/coz_record.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/map.h"
#include "util/text.h"

enum { LINES_SEARCHED = 50, LONGEST_SEARCHED_LINE = 16384 };

/* Coz subtracts unsigned numbers, and writes what wraps around. No true figure comes near these. */
#define LARGEST_NUMBER 1e20
#define LONGEST_DURATION 1e18
#define MOST_IN_FLIGHT 1e9

struct reader {
    struct lines lines;
    struct coz_record record;
    struct coz_profile *profile;
    struct map experiment_of_point; /* The latest that has a reading of it, from 1. */
    size_t first_sample;            /* Of this run. */
    double earlier_runtime;
    bool has_record, is_in_experiment;
};

static bool begins_profile(struct coz_record record)
{
    return (record.kind == COZ_STARTUP && record.values[COZ_TIME]) ||
           (record.kind == COZ_EXPERIMENT && record.values[COZ_SELECTED]);
}

bool coz_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    for (int i = 0; i < LINES_SEARCHED && lines_next(&lines, &line); i++)
        if (cursor_size(line) < LONGEST_SEARCHED_LINE && begins_profile(coz_record_of(line)))
            return true;
    return false;
}

bool coz_is_file(const char *path)
{
    struct stat status;
    if (text_ends_with(path, ".coz") || text_ends_with(path, ".coz.gz"))
        return stat(path, &status) == 0;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!stream)
        return false;
    char head[BUFSIZ];
    size_t size = fread(head, 1, sizeof(head), stream);
    fclose(stream);
    return coz_detect((struct cursor){head, head + size});
}

static struct error *get_text(const struct reader *reader, enum coz_key key, const char **text)
{
    *text = reader->record.values[key] ?: "";
    if (reader->record.values[key])
        return NULL;
    return lines_error(&reader->lines, "the record lacks its %s= field", coz_key_names[key]);
}

static struct error *get_number(const struct reader *reader, enum coz_key key, double *number)
{
    const char *text;
    TRY(get_text(reader, key, &text));
    struct cursor digits = cursor_of(text);
    if (cursor_real(&digits, number) && cursor_done(digits) && *number >= 0 &&
        *number < LARGEST_NUMBER)
        return NULL;
    return lines_error(&reader->lines, "%s=%s should be a number of 0 or more, such as 12 or 0.5",
                       coz_key_names[key], text_fit(text, 40));
}

/* Leaves the number alone if the field is absent. */
static struct error *get_optional(const struct reader *reader, enum coz_key key, double *number)
{
    return reader->record.values[key] ? get_number(reader, key, number) : NULL;
}

static struct error *get_line(const struct reader *reader, enum coz_key key, struct coz_line *line)
{
    const char *text;
    TRY(get_text(reader, key, &text));
    struct cursor file = cursor_of(text);
    line->number = cursor_drop_line_number(&file);
    line->file = intern_cursor(file);
    return NULL;
}

static struct error *read_startup(struct reader *reader)
{
    struct coz_profile *profile = reader->profile;
    const char *selects = reader->record.values[COZ_SELECTS];
    bool is_of_allocations = selects && strcasecmp(selects, "allocations") == 0;
    if (profile->experiments.count && is_of_allocations != profile->is_of_allocations)
        return lines_error(&reader->lines, "runs with and without --allocations cannot be "
                                           "combined; split the file at this line");
    profile->is_of_allocations = is_of_allocations;
    profile->command = intern_optional(reader->record.values[COZ_COMMAND]) ?: profile->command;
    reader->first_sample = profile->samples.count;
    reader->earlier_runtime = profile->runtime;
    return NULL;
}

static struct error *read_experiment(struct reader *reader)
{
    struct coz_experiment experiment = {.first_reading = reader->profile->readings.count,
                                        .core_wait = -1};
    TRY(get_line(reader, COZ_SELECTED, &experiment.line));
    TRY(get_number(reader, COZ_SPEEDUP, &experiment.speedup));
    TRY(get_number(reader, COZ_DURATION, &experiment.duration));
    TRY(get_optional(reader, COZ_SELECTED_SAMPLES, &experiment.selected_samples));
    TRY(get_optional(reader, COZ_DELAY, &experiment.delay));
    TRY(get_optional(reader, COZ_PAUSED, &experiment.paused));
    TRY(get_optional(reader, COZ_CORE_WAIT, &experiment.core_wait));
    if (experiment.speedup > 1)
        return lines_error(&reader->lines, "speedup=%g should be a share from 0 to 1",
                           experiment.speedup);
    if (experiment.duration > LONGEST_DURATION)
        experiment.duration = 0;
    vector_push(&reader->profile->experiments, experiment);
    return NULL;
}

static struct error *read_point(struct reader *reader)
{
    struct coz_profile *profile = reader->profile;
    struct coz_reading reading = {.is_latency = reader->record.kind == COZ_LATENCY};
    TRY(get_text(reader, COZ_NAME, &reading.point));
    TRY(get_number(reader, reading.is_latency ? COZ_DEPARTURES : COZ_DELTA, &reading.visits));
    if (reading.is_latency) {
        TRY(get_number(reader, COZ_ARRIVALS, &reading.arrivals));
        TRY(get_number(reader, COZ_DIFFERENCE, &reading.in_flight));
        TRY(get_optional(reader, COZ_IN_FLIGHT, &reading.in_flight));
        if (reading.in_flight > MOST_IN_FLIGHT)
            reading.in_flight = -1;
    }
    uint64_t *latest =
        map_at(&reader->experiment_of_point, (uintptr_t)reading.point << 1 | reading.is_latency);
    if (!reader->is_in_experiment || *latest == profile->experiments.count)
        return lines_error(&reader->lines, "the point '%s' has no experiment of its own above it",
                           text_fit(reading.point, 60));
    *latest = profile->experiments.count;
    vector_push(&profile->readings, reading);
    profile->experiments.items[profile->experiments.count - 1].reading_count++;
    return NULL;
}

/* Coz writes the totals so far several times in a run. */
static struct error *read_runtime(struct reader *reader)
{
    double time = 0;
    TRY(get_number(reader, COZ_TIME, &time));
    reader->profile->runtime = reader->earlier_runtime + time;
    reader->profile->samples.count = reader->first_sample;
    return NULL;
}

static struct error *read_samples(struct reader *reader)
{
    struct coz_samples samples = {0};
    TRY(get_line(reader, COZ_LOCATION, &samples.line));
    TRY(get_number(reader, COZ_COUNT, &samples.count));
    vector_push(&reader->profile->samples, samples);
    return NULL;
}

static struct error *read_record(struct reader *reader)
{
    enum coz_kind kind = reader->record.kind;
    if (kind == COZ_THROUGHPUT || kind == COZ_LATENCY)
        return read_point(reader);
    reader->is_in_experiment = kind == COZ_EXPERIMENT;
    return kind == COZ_STARTUP      ? read_startup(reader)
           : kind == COZ_EXPERIMENT ? read_experiment(reader)
           : kind == COZ_RUNTIME    ? read_runtime(reader)
           : kind == COZ_SAMPLES    ? read_samples(reader)
                                    : NULL;
}

static bool holds_data(struct cursor line)
{
    line = cursor_trim(line);
    return !cursor_take_byte(&line, '#') &&
           (memchr(line.at, '=', cursor_size(line)) || cursor_take_byte(&line, '{'));
}

static struct error *read_lines(struct reader *reader)
{
    size_t skipped = 0, first_skipped = 0;
    for (struct cursor line; lines_next(&reader->lines, &line);) {
        reader->record = coz_record_of(line);
        if (!reader->record.kind) {
            if (reader->has_record && holds_data(line) && !skipped++)
                first_skipped = reader->lines.number;
            continue;
        }
        struct error *error = read_record(reader);
        if (error && !(reader->has_record && reader->lines.unterminated))
            return error;
        if (error)
            error_warn("%s; the file is cut there, and the rest was read", error_message(error));
        error_free(error);
        reader->has_record = true;
    }
    if (skipped)
        error_warn("%s:%zu: skipped %zu line%s of no known kind", reader->lines.name, first_skipped,
                   skipped, skipped == 1 ? "" : "s");
    return lines_finish(&reader->lines);
}

struct error *coz_read(const struct input *input, struct coz_profile *profile)
{
    struct reader reader = {.lines = lines_of_input(input),
                            .profile = profile,
                            .first_sample = profile->samples.count,
                            .earlier_runtime = profile->runtime};
    profile->source = intern(input->name);
    struct error *error = read_lines(&reader);
    map_free(&reader.experiment_of_point);
    if (error || reader.has_record)
        return error;
    if (cursor_done(input->bytes))
        return error_new("%s: the file is empty", input->name);
    struct cursor head = input->bytes;
    if (cursor_take(&head, "\xff\xfe") || cursor_take(&head, "\xfe\xff"))
        return error_new("%s: the file is in UTF-16; save it as UTF-8", input->name);
    return error_new("%s: not a causal profile: it has no startup or experiment line", input->name);
}

static enum input_need need_of(struct cursor head)
{
    return coz_detect(head) ? INPUT_WHOLE : INPUT_HEAD;
}

struct error *coz_read_file(const char *path, struct coz_profile *profile)
{
    struct input input;
    TRY(input_read(path, need_of, &input));
    struct error *error = coz_read(&input, profile);
    input_free(&input);
    return error;
}
