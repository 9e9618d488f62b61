#include "codec/codec.h"

#include <unistd.h>

#include "codec/coz/coz.h"
#include "codec/devtools/cpuprofile.h"
#include "codec/devtools/heapprofile.h"
#include "codec/devtools/speedscope.h"
#include "codec/foreign.h"
#include "codec/heap/cpu_binary.h"
#include "codec/heap/heap.h"
#include "codec/heap/heaptrack.h"
#include "codec/heap/jemalloc.h"
#include "codec/heap/jeprof.h"
#include "codec/pprof/pprof_legacy.h"
#include "codec/pprof/pprof_raw.h"
#include "codec/pprof/pprof_read.h"
#include "codec/pprof/pprof_write.h"
#include "codec/trace/bpftrace.h"
#include "codec/trace/dtrace.h"
#include "codec/trace/folded.h"
#include "codec/trace/perf.h"
#include "codec/valgrind/dhat.h"
#include "codec/valgrind/massif.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/output.h"
#include "util/text.h"

/* Detection goes down the table, so formats with a clear signature come first. */
static const struct codec codecs[] = {
    {"jeprof", .detect = jeprof_detect, .read = jeprof_read, .detection = SIGNATURE},
    {"heap", .detect = heap_detect, .read = heap_read, .detection = SIGNATURE},
    {"jemalloc", .detect = jemalloc_detect, .read = jemalloc_read, .detection = SIGNATURE},
    {"heaptrack", heaptrack_detect, heaptrack_read, .in_pieces = true, .detection = SIGNATURE},
    {"massif", .detect = massif_detect, .read = massif_read, .detection = SIGNATURE},
    {"pprof-legacy", pprof_legacy_detect, pprof_legacy_read, .detection = SIGNATURE},
    {"gperftools-cpu", .detect = cpu_binary_detect, .read = cpu_binary_read},
    {"pprof-raw", .detect = pprof_raw_detect, .read = pprof_raw_read, .detection = LIKELY},
    {"pprof", pprof_detect, pprof_read, pprof_write, {".pb.gz", ".pprof", ".pb"}, .binary = true},
    {"dhat", .detect = dhat_detect, .read = dhat_read, .detection = LIKELY},
    {"speedscope", .detect = speedscope_detect, .read = speedscope_read, .detection = LIKELY},
    {"heapprofile", heapprofile_detect, heapprofile_read, heapprofile_write,
     .endings = {".heapprofile"}, .detection = LIKELY},
    {"cpuprofile", cpuprofile_detect, cpuprofile_read, cpuprofile_write, .endings = {".cpuprofile"},
     .detection = LIKELY},
    {"dtrace", .detect = dtrace_detect, .read = dtrace_read, .detection = LIKELY},
    {"bpftrace", .detect = bpftrace_detect, .read = bpftrace_read, .detection = LIKELY},
    {"perf", .detect = perf_detect, .read = perf_read, .detection = LIKELY},
    {"folded", folded_detect, folded_read, folded_write,
     .endings = {".folded", ".collapsed", ".txt"}},
};

/* A log or a tool's messages may have been saved above the profile. */
enum { MOST_LINES_ABOVE = 1000 };

static struct cursor head_of(const struct input *input)
{
    struct cursor head = input->bytes;
    if (cursor_size(head) > INPUT_HEAD_BYTES)
        head.end = head.at + INPUT_HEAD_BYTES;
    return head;
}

/* Tries the formats whose detection is `least` or surer at each of the first lines, and moves the
 * input's start to the line that fits. */
static const struct codec *detect_within(struct input *input, enum detection least,
                                         size_t line_count)
{
    struct cursor head = head_of(input);
    struct lines lines = lines_of("", head);
    struct cursor line;
    do {
        for (size_t i = 0; i < COUNT_OF(codecs); i++)
            if (codecs[i].detection >= least && codecs[i].detect(head)) {
                input->bytes.at = head.at;
                input->lines_skipped = lines.number;
                return &codecs[i];
            }
        if (!lines_next(&lines, &line) || memchr(line.at, 0, cursor_size(line)))
            break;
        head = lines.rest;
    } while (lines.number < line_count);
    return NULL;
}

/* A kind of file that is known but not read must not pass for one with a weaker mark. */
static const struct codec *detect(struct input *input)
{
    const struct codec *codec = detect_within(input, SIGNATURE, MOST_LINES_ABOVE);
    if (codec || foreign_advice(head_of(input)))
        return codec;
    return detect_within(input, AT_START, 1) ?: detect_within(input, LIKELY, MOST_LINES_ABOVE);
}

static enum input_need need_of(struct cursor head)
{
    const struct codec *codec = detect(&(struct input){.bytes = head});
    return !codec ? INPUT_HEAD : codec->in_pieces ? INPUT_PIECES : INPUT_WHOLE;
}

/* jeprof shows these lines above a header to the user. */
static void pass_on_warnings(const char *name, struct cursor above)
{
    struct lines lines = lines_of(name, above);
    for (struct cursor line; lines_next(&lines, &line);)
        if (cursor_take(&line, "%warn "))
            error_warn("%s says: %.*s", name, (int)cursor_size(line), line.at);
}

/* A small file can describe a vast profile, by gzip or by sharing its parts. No plain file of real
 * samples comes near this allowance of memory. */
enum { ALLOWED_MIB = 256, ALLOWED_PER_BYTE = 500 };

static size_t memory_allowance(const struct input *input)
{
    return ((size_t)ALLOWED_MIB << 20) +
           ALLOWED_PER_BYTE * (input->stored_size ?: cursor_size(input->bytes));
}

static struct error *read_within_limit(const struct codec *codec, const struct input *input,
                                       struct profile *profile)
{
    size_t allowance = memory_allowance(input);
    bool was_packed = input->stored_size && input->stored_size < cursor_size(input->bytes);
    const char *complaint = text_printable(intern_format(
        "%s: its contents are over the limit of %d MiB plus %d times the file's size%s",
        input->name, ALLOWED_MIB, ALLOWED_PER_BYTE,
        was_packed ? "; if it is a real profile, unpack it first" : ""));
    memory_limit(allowance, complaint);
    struct error *error = codec->read(input, profile);
    memory_limit(0, NULL);
    TRY(error);
    TRY(error_context(profile_check(profile), "%s", input->name));
    /* What reads the profile later makes a frame of each inlined function in each stack. */
    uint64_t deepest, inlined = profile_count_inlined(profile, &deepest);
    if (deepest > PROFILE_MAX_DEPTH)
        return error_new("%s: a stack is over the limit of %d frames", input->name,
                         PROFILE_MAX_DEPTH);
    return inlined > allowance / sizeof(struct frame) ? error_new("%s", complaint) : NULL;
}

static struct error *refuse(const struct input *input)
{
    const char *advice = cursor_done(input->bytes) ? NULL : foreign_advice(head_of(input));
    if (advice)
        return error_new("%s: %s", input->name, advice);
    struct lines lines = lines_of(input->name, input->bytes);
    struct cursor line;
    bool is_text =
        cursor_done(input->bytes) || !memchr(input->bytes.at, 0, cursor_size(input->bytes));
    if (is_text && !lines_next(&lines, &line))
        return lines_finish(&lines) ?: error_new("%s: the file is empty", input->name);
    if (is_text && memmem(line.at, cursor_size(line), "\033[", 2))
        return error_new(
            "%s: the text has a terminal's colour codes; if it is a profile, save it without them",
            input->name);
    if (is_text && coz_detect(input->bytes))
        return error_new("%s: a causal profile has no stacks; rank it with 'heapsamp causal --read "
                         "FILE', or plot it with 'heapsamp report FILE'",
                         input->name);
    return error_new("%s: not a profile in any format that heapsamp reads", input->name);
}

struct error *codec_read(const struct input *input, struct profile *profile)
{
    *profile = (struct profile){0};
    struct input body = *input;
    const struct codec *codec = cursor_done(input->bytes) ? NULL : detect(&body);
    if (!codec)
        return refuse(input);
    profile->source = intern(input->name);
    profile->format = intern(codec->name);
    pass_on_warnings(input->name, (struct cursor){input->bytes.at, body.bytes.at});
    struct error *error = read_within_limit(codec, &body, profile);
    if (!error)
        return NULL;
    profile_free(profile);
    /* Among a thousand lines of any text, one may look like the start of a format by chance. */
    if (codec->detection == SIGNATURE || !body.lines_skipped)
        return error;
    struct error *doubtful =
        error_new("%s (or it is not a profile: only from line %zu does it look like %s)",
                  error_message(error), body.lines_skipped + 1, codec->name);
    error_free(error);
    return doubtful;
}

struct error *codec_read_file(const char *path, struct profile *profile)
{
    return codec_read_in_series(path, NULL, profile);
}

struct error *codec_read_in_series(const char *path, struct known_stacks *known,
                                   struct profile *profile)
{
    *profile = (struct profile){0};
    struct input input;
    TRY(input_read(path, need_of, &input));
    input.known_stacks = known;
    struct error *error = codec_read(&input, profile);
    input_free(&input);
    return error;
}

static bool has_ending(const struct codec *codec, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(codec->endings) && codec->endings[i]; i++)
        if (text_ends_with(path, codec->endings[i]))
            return true;
    return false;
}

struct error *codec_choose_writer(const char *name, const char *path, const struct codec **codec)
{
    const char *choices = "";
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        *codec = &codecs[i];
        if (!codecs[i].write)
            continue;
        if (name ? strcmp(name, codecs[i].name) == 0 : has_ending(*codec, path))
            return NULL;
        choices = intern_format("%s%s%s (%s)", choices, *choices ? ", " : "", codecs[i].name,
                                codecs[i].endings[0]);
    }
    if (name)
        return error_new("cannot write the format '%s'; choose from %s", name, choices);
    return error_new("the name '%s' does not tell the format; pass --to with one of %s", path,
                     choices);
}

const struct codec *codec_of_ending(const char *path)
{
    const struct codec *codec;
    return error_is_none(codec_choose_writer(NULL, path, &codec)) ? codec : NULL;
}

struct error *codec_write_file(const struct codec *codec, const struct profile *profile,
                               size_t type, const char *path)
{
    if (codec->binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_new("%s is a binary format; redirect the output or name a file with -o",
                         codec->name);
    struct output output;
    TRY(output_open(path, &output));
    return output_finish(&output, codec->write(profile, type, output.stream));
}

struct error *codec_save(const struct profile *profile, const char *path)
{
    const struct codec *codec;
    TRY(codec_choose_writer(codec_of_ending(path) ? NULL : "pprof", path, &codec));
    return codec_write_file(codec, profile, profile->default_type, path);
}
