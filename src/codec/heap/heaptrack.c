/* Each line is a letter and hex numbers. Strings (s), addresses (i), nodes of the tree of callers
 * (t) and kinds of block (a) are numbered as they come. Then "+" allocates a block of some kind,
 * and "-" frees one. There is a line for each, so the file is read in pieces. */
#include "codec/heap/heaptrack.h"

#include <inttypes.h>

#include "profile/signature.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/map.h"
#include "util/text.h"

enum { FIRST_VERSION = 1, SIZED_STRINGS_VERSION = 3, LAST_VERSION = 3 };
enum { TEMPORARY = HEAP_PEAK_SPACE + 1, TYPE_COUNT };

struct node {
    uint32_t location, parent, depth;
    uint64_t peak_number; /* Of the peak that values[HEAP_PEAK_SPACE] belongs to. */
    int64_t values[TYPE_COUNT];
};

struct block_kind {
    int64_t size, live;
    uint32_t node;
};

struct reader {
    struct lines lines;
    struct profile *profile;
    uint64_t version;
    /* Item 0 of these three stands for "unknown". */
    VECTOR(const char *) strings;
    VECTOR(uint32_t) locations;
    VECTOR(struct node) nodes;
    VECTOR(struct block_kind) kinds;
    struct frame_list frames;
    struct map namesakes; /* How many addresses have been given each made-up name. */
    int64_t allocated, live, peak;
    uint64_t peak_number;    /* Counts each new height as another peak. */
    uint64_t last_allocated; /* The kind, plus 1, if nothing has happened since. */
    size_t first_unknown;    /* The line of a record that we do not know. */
    bool has_ended;
};

static bool take_number(struct cursor *line, uint64_t *number)
{
    cursor_skip_blanks(line);
    return cursor_hex(line, number);
}

static bool take_index(struct cursor *line, size_t count, uint32_t *index)
{
    uint64_t number;
    if (!take_number(line, &number) || number >= count)
        return false;
    *index = number;
    return true;
}

/* "v 10400 3" is heaptrack 1.4.0, and the version of its format. */
static bool parse_header(struct cursor line, uint64_t *version)
{
    enum { LEAST_RELEASE = 0x10000, MOST_RELEASE = 0xfffff };
    uint64_t release;
    *version = FIRST_VERSION;
    return cursor_take(&line, "v ") && take_number(&line, &release) && release >= LEAST_RELEASE &&
           release <= MOST_RELEASE && (cursor_done(line) || take_number(&line, version)) &&
           cursor_done(line);
}

bool heaptrack_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    uint64_t version;
    return lines_next(&lines, &line) && parse_header(line, &version) &&
           (!lines_next(&lines, &line) || cursor_size(cursor_word(&line)) == 1);
}

static bool read_string(struct reader *reader, struct cursor line)
{
    uint64_t size;
    if (reader->version >= SIZED_STRINGS_VERSION && !take_number(&line, &size))
        return false;
    line = cursor_trim(line);
    vector_push(&reader->strings, intern_optional(intern_cursor(line)));
    return true;
}

static bool take_string(const struct reader *reader, struct cursor *line, const char **text)
{
    uint32_t index = 0;
    bool is_sound = cursor_done(*line) || take_index(line, reader->strings.count, &index);
    *text = reader->strings.items[index];
    return is_sound;
}

/* The file does not say where a module was loaded, so only an address's place in its page is the
 * same in the next run. Addresses that share it are numbered, so that they stay apart. */
static const char *make_up_name(struct reader *reader, const char *module, uint64_t address)
{
    enum { LEAST_PAGE = 4096 };
    if (!module)
        return intern_format("0x%" PRIx64, address);
    const char *name =
        intern_format("%s+0x...%03" PRIx64, text_basename(module), address % LEAST_PAGE);
    uint64_t number = ++*map_at(&reader->namesakes, (uintptr_t)name);
    return number == 1 ? name : intern_format("%s#%" PRIu64, name, number);
}

/* "address module", then "function file line" for each frame, the innermost first. What is not
 * known is 0 or absent. */
static bool read_address(struct reader *reader, struct cursor line)
{
    uint64_t address;
    const char *module, *function, *file;
    if (!take_number(&line, &address) || !take_string(reader, &line, &module))
        return false;
    struct frame_list *frames = &reader->frames;
    frames->count = 0;
    do {
        uint32_t number = 0;
        if (!take_string(reader, &line, &function) || !take_string(reader, &line, &file) ||
            (!cursor_done(line) && !take_index(&line, UINT32_MAX, &number)))
            return false;
        struct frame frame = {.unresolved = true};
        if (function)
            frame = signature_frame(cursor_of(function));
        else
            frame.function = make_up_name(reader, module, address);
        frame.module = module;
        frame.file = file;
        frame.line = number;
        frame.inlined = !cursor_done(line);
        vector_push(frames, frame);
    } while (!cursor_done(line));
    vector_push(&reader->locations,
                profile_add_location(reader->profile, NO_MODULE, 0, frames->items, frames->count));
    return true;
}

static bool read_node(struct reader *reader, struct cursor line)
{
    uint32_t address, parent;
    if (!take_index(&line, reader->locations.count, &address) ||
        !take_index(&line, reader->nodes.count, &parent))
        return false;
    vector_push(&reader->nodes, {.location = reader->locations.items[address],
                                 .parent = parent,
                                 .depth = reader->nodes.items[parent].depth + 1});
    return true;
}

static bool read_kind(struct reader *reader, struct cursor line)
{
    uint64_t size;
    uint32_t node;
    if (!take_number(&line, &size) || size > INT64_MAX ||
        !take_index(&line, reader->nodes.count, &node))
        return false;
    vector_push(&reader->kinds, {.size = (int64_t)size, .node = node});
    return true;
}

/* A node that has not changed since the latest peak still holds what it held then. So its share is
 * noted only when it is about to change, and a peak costs nothing. */
static int64_t *values_of(struct reader *reader, uint32_t index)
{
    struct node *node = &reader->nodes.items[index];
    if (node->peak_number != reader->peak_number)
        node->values[HEAP_PEAK_SPACE] = node->values[HEAP_INUSE_SPACE];
    node->peak_number = reader->peak_number;
    return node->values;
}

static bool read_event(struct reader *reader, struct cursor line, int sign)
{
    uint32_t index;
    if (!take_index(&line, reader->kinds.count, &index))
        return false;
    struct block_kind *kind = &reader->kinds.items[index];
    if ((kind->live += sign) < 0 ||
        (sign > 0 && __builtin_add_overflow(reader->allocated, kind->size, &reader->allocated)))
        return false;
    int64_t *values = values_of(reader, kind->node);
    values[HEAP_INUSE_OBJECTS] += sign;
    values[HEAP_INUSE_SPACE] += sign * kind->size;
    if (sign > 0) {
        values[HEAP_ALLOC_OBJECTS]++;
        values[HEAP_ALLOC_SPACE] += kind->size;
    } else {
        values[TEMPORARY] += reader->last_allocated == (uint64_t)index + 1;
    }
    reader->last_allocated = sign > 0 ? (uint64_t)index + 1 : 0;
    reader->live += sign * kind->size;
    if (reader->live > reader->peak) {
        reader->peak = reader->live;
        reader->peak_number++;
    }
    return true;
}

static bool read_clock(struct reader *reader, struct cursor line)
{
    uint64_t milliseconds;
    if (!take_number(&line, &milliseconds))
        return false;
    reader->profile->duration = (double)milliseconds / 1000;
    return true;
}

/* False if it is malformed. */
static bool read_record(struct reader *reader, char letter, struct cursor line)
{
    switch (letter) {
    case '+':
        return read_event(reader, line, 1);
    case '-':
        return read_event(reader, line, -1);
    case 'a':
        return read_kind(reader, line);
    case 't':
        return read_node(reader, line);
    case 'i':
        return read_address(reader, line);
    case 's':
        return read_string(reader, line);
    case 'c':
        return read_clock(reader, line);
    case '#':
        reader->has_ended |= cursor_take(&line, " ips: ");
        return true;
    case 'A': /* It was attached. */
    case 'I': /* The machine's memory. */
    case 'R': /* RSS. */
    case 'S': /* A suppression. */
    case 'X': /* The command. */
        return true;
    default:
        /* The command may have line breaks, and comes before the first string. */
        if (reader->strings.count > 1 && !reader->first_unknown)
            reader->first_unknown = reader->lines.number;
        return true;
    }
}

static struct error *read_line(struct reader *reader, struct cursor line)
{
    struct lines *lines = &reader->lines;
    if (parse_header(line, &(uint64_t){0}))
        return lines_error(lines, "another recording begins here; were two files joined?");
    char letter = cursor_size(line) == 1 || line.at[1] == ' ' ? *line.at++ : '?';
    if (letter == 'm' && reader->strings.count == 1 && cursor_drop_suffix(&line, " -"))
        return lines_error(lines, "this is a raw heaptrack recording, which has no names yet; pass "
                                  "it through heaptrack_interpret, as 'heaptrack --raw' advises");
    bool is_sound = read_record(reader, letter, line);
    if (lines->unterminated && !reader->has_ended)
        return lines_cut(lines, "a record");
    if (is_sound)
        return NULL;
    return lines_error(
        lines, "this '%c' record is malformed, or does not agree with those before it", letter);
}

static struct error *read_lines(struct reader *reader, const struct input *input)
{
    struct lines *lines = &reader->lines;
    struct cursor line;
    if (!lines_next(lines, &line) || !parse_header(line, &reader->version) ||
        reader->version < FIRST_VERSION || reader->version > LAST_VERSION)
        return lines_error(lines, "only versions %d to %d of heaptrack's format are read",
                           FIRST_VERSION, LAST_VERSION);
    for (;;) {
        while (lines_next(lines, &line))
            TRY(read_line(reader, line));
        TRY(lines_finish(lines));
        TRY(input_next_piece(input, &lines->rest));
        if (cursor_done(lines->rest))
            break;
        lines->size = cursor_size(lines->rest);
    }
    if (reader->first_unknown)
        error_warn("%s:%zu: skipped this record and any others of unknown kinds", lines->name,
                   reader->first_unknown);
    if (!reader->has_ended)
        error_warn("%s: the recording has no end mark, so it may be cut", lines->name);
    return NULL;
}

static struct error *add_samples(struct reader *reader)
{
    struct error *error = NULL;
    VECTOR(uint32_t) stack = {0};
    for (size_t i = 0; i < reader->nodes.count && !error; i++) {
        const struct node *nodes = reader->nodes.items;
        if (!nodes[i].values[HEAP_ALLOC_OBJECTS])
            continue;
        if (nodes[i].depth > PROFILE_MAX_DEPTH)
            error = error_new("%s: a stack is over the limit of %d frames", reader->lines.name,
                              PROFILE_MAX_DEPTH);
        stack.count = 0;
        for (size_t at = i; at; at = nodes[at].parent)
            vector_push(&stack, nodes[at].location);
        struct sample *sample = profile_add_sample(reader->profile, stack.items, stack.count);
        memcpy(sample->values, values_of(reader, i), sizeof(nodes->values));
        sample->exact = true;
    }
    vector_free(&stack);
    return error;
}

struct error *heaptrack_read(const struct input *input, struct profile *profile)
{
    profile_add_heap_types(profile);
    profile_add_type(profile, "peak_space", "bytes");
    profile_add_type(profile, "temporary", "count");
    profile->period = 1;
    profile->allocator_frames = true;
    struct reader reader = {.lines = lines_of_input(input), .profile = profile};
    vector_extend(&reader.strings, 1);
    vector_push(&reader.locations, profile_add_location(profile, NO_MODULE, 0, NULL, 0));
    vector_extend(&reader.nodes, 1);
    struct error *error = read_lines(&reader, input) ?: add_samples(&reader);
    vector_free(&reader.strings);
    vector_free(&reader.locations);
    vector_free(&reader.nodes);
    vector_free(&reader.kinds);
    vector_free(&reader.frames);
    map_free(&reader.namesakes);
    return error;
}
