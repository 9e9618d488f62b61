/* The file is words of the profiled machine: the header 0, 3, 0, period in microseconds, 0; records
 * of count, depth and addresses; the trailer 0, 1, 0. The memory map follows as text. Java's
 * has 1 for its third word, and the name of each address in place of the map. */
#include "codec/heap/cpu_binary.h"

#include "codec/heap/rows.h"
#include "codec/maps.h"

enum { NANOSECONDS_PER_MICROSECOND = 1000 };

struct words {
    struct cursor rest;
    size_t size;
    bool big_endian, is_java;
};

static bool take_word(struct words *words, uint64_t *word)
{
    unsigned char bytes[8];
    if (!cursor_take_bytes(&words->rest, bytes, words->size))
        return false;
    *word = 0;
    for (size_t i = 0; i < words->size; i++)
        *word = *word << 8 | bytes[words->big_endian ? i : words->size - 1 - i];
    return true;
}

static bool take_signature(struct cursor bytes, struct words *words)
{
    for (int layout = 0; layout < 4; layout++) {
        *words = (struct words){bytes, layout & 1 ? 4 : 8, layout & 2, false};
        uint64_t count, header_words, version;
        if (take_word(words, &count) && take_word(words, &header_words) &&
            take_word(words, &version) && count == 0 && header_words == 3 && version <= 1) {
            words->is_java = version;
            return true;
        }
    }
    return false;
}

bool cpu_binary_detect(struct cursor head)
{
    struct words words;
    return take_signature(head, &words);
}

static struct error *cut(void)
{
    return error_new("the file is cut: it ends before its trailer; did the program exit normally?");
}

static struct error *read_stack(struct words *words, uint64_t depth, struct rows *rows)
{
    if (depth > PROFILE_MAX_DEPTH)
        return error_new("a stack is over the limit of %d frames", PROFILE_MAX_DEPTH);
    rows->stack.count = 0;
    for (uint64_t level = 0, address, leaf = 0; level < depth; level++) {
        if (!take_word(words, &address))
            return cut();
        /* A native leaf is where the signal struck, not a return address. Some unwinders repeat it.
         */
        if (level == 0 && !words->is_java)
            rows_push_return(rows, (leaf = address) + 1);
        else if (words->is_java || level > 1 || address != leaf)
            rows_push_return(rows, address);
    }
    return NULL;
}

static struct error *read_records(struct words *words, struct rows *rows, bool needs_trailer)
{
    struct profile *profile = rows->profile;
    uint64_t microseconds, padding;
    if (!take_word(words, &microseconds) || !take_word(words, &padding))
        return cut();
    if (__builtin_mul_overflow(microseconds, NANOSECONDS_PER_MICROSECOND, &profile->period))
        return error_new("the sampling period is too large; the file is damaged");
    for (uint64_t count, depth; take_word(words, &count) && take_word(words, &depth);) {
        TRY(read_stack(words, depth, rows));
        if (count == 0 && depth == 1)
            return NULL;
        struct sample *sample = profile_add_sample(profile, rows->stack.items, rows->stack.count);
        sample->values[0] = count;
        if (count > INT64_MAX || __builtin_mul_overflow(count, profile->period, &sample->values[1]))
            return error_new("a count is too large; the file is damaged");
        if (!needs_trailer && cursor_done(words->rest))
            return NULL;
    }
    return cut();
}

static struct error *read_input(const struct input *input, struct profile *profile, bool has_names)
{
    profile_add_type(profile, "samples", "count");
    profile_add_type(profile, "cpu", "nanoseconds");
    profile->default_type = 1;
    profile->period_type = profile->types.items[1];
    struct words words;
    take_signature(input->bytes, &words);
    struct rows rows = {.profile = profile};
    struct error *error = read_records(&words, &rows, !has_names);
    struct lines lines = lines_of(input->name, words.rest);
    for (struct cursor line; !error && words.is_java && lines_next(&lines, &line);)
        rows_read_java_frame(&rows, cursor_trim(line));
    rows_free(&rows);
    TRY(error_context(error, "%s: byte %td", input->name, words.rest.at - input->bytes.at));
    /* No editor has saved a binary file, so its last line break was not lost by accident. */
    if (!cursor_done(words.rest) && !strchr("\n]", words.rest.end[-1]))
        return error_new("%s: the file is cut: it ends inside %s", input->name,
                         words.is_java ? "the names" : "the memory map");
    return words.is_java ? lines_finish(&lines) : maps_read(&lines, profile);
}

struct error *cpu_binary_read(const struct input *input, struct profile *profile)
{
    return read_input(input, profile, false);
}

struct error *cpu_binary_read_named(const struct input *input, struct profile *profile)
{
    TRY(read_input(input, profile, true));
    /* google-pprof writes a period of 1 for any profile, even a heap's, so keep only counts. */
    if (profile->period == NANOSECONDS_PER_MICROSECOND) {
        profile->types.count = 1;
        profile->default_type = profile->period = 0;
        profile->period_type = (struct sample_type){0};
    }
    return NULL;
}
