#include "codec/codec.h"

#include <unistd.h>

#include "codec/devtools/cpuprofile.h"
#include "codec/devtools/heapprofile.h"
#include "codec/heap/cpu_binary.h"
#include "codec/heap/heap.h"
#include "codec/heap/jemalloc.h"
#include "codec/pprof/pprof_raw.h"
#include "codec/pprof/pprof_read.h"
#include "codec/pprof/pprof_write.h"
#include "codec/trace/bpftrace.h"
#include "codec/trace/dtrace.h"
#include "codec/trace/folded.h"
#include "codec/trace/perf.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/output.h"
#include "util/text.h"

/* Detection goes down the table, so formats with a clear signature come first. */
static const struct codec codecs[] = {
    {"heap", .detect = heap_detect, .read = heap_read},
    {"jemalloc", .detect = jemalloc_detect, .read = jemalloc_read},
    {"gperftools-cpu", .detect = cpu_binary_detect, .read = cpu_binary_read},
    {"pprof-raw", .detect = pprof_raw_detect, .read = pprof_raw_read},
    {"pprof", pprof_detect, pprof_read, pprof_write, {".pb.gz", ".pprof", ".pb"}, .binary = true},
    {"heapprofile", heapprofile_detect, heapprofile_read, heapprofile_write,
     .endings = {".heapprofile"}},
    {"cpuprofile", cpuprofile_detect, cpuprofile_read, cpuprofile_write,
     .endings = {".cpuprofile"}},
    {"dtrace", .detect = dtrace_detect, .read = dtrace_read},
    {"bpftrace", .detect = bpftrace_detect, .read = bpftrace_read},
    {"perf", .detect = perf_detect, .read = perf_read},
    {"folded", folded_detect, folded_read, folded_write,
     .endings = {".folded", ".collapsed", ".txt"}},
};

static const struct codec *detect(struct cursor head)
{
    if (cursor_size(head) > INPUT_HEAD_BYTES)
        head.end = head.at + INPUT_HEAD_BYTES;
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        if (codecs[i].detect && codecs[i].detect(head))
            return &codecs[i];
    return NULL;
}

static bool is_known(struct cursor head)
{
    return detect(head);
}

/* Files that people take for profiles, and what to do with them. */
static struct error *refuse(const struct input *input)
{
    static const struct {
        const char *start, *advice;
    } others[] = {
        {"\177ELF",
         "this is a program, not a profile; give only the profile, which names its program"},
        {"PERFILE2", "this is perf's own data; give the output of 'perf script'"},
        {"\xff\xfe", "the text is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'"},
        {"\xfe\xff", "the text is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'"},
        {"\x28\xb5\x2f\xfd", "the file is compressed with zstd; unpack it first"},
        {"\3757zXZ", "the file is compressed with xz; unpack it first"},
        {"BZh", "the file is compressed with bzip2; unpack it first"},
        {"PK\3\4", "this is a zip archive; unpack it first"},
        {"{\"snapshot\":",
         "this is a V8 heap snapshot, which has no stacks; record an allocation sampling profile"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct cursor head = input->bytes;
        if (cursor_take(&head, others[i].start))
            return error_new("%s: %s", input->name, others[i].advice);
    }
    struct lines lines = lines_of(input->name, input->bytes);
    struct cursor line;
    bool is_text =
        cursor_done(input->bytes) || !memchr(input->bytes.at, 0, cursor_size(input->bytes));
    if (is_text && !lines_next(&lines, &line))
        return lines_finish(&lines) ?: error_new("%s: the file is empty", input->name);
    if (is_text && memmem(line.at, cursor_size(line), "\033[", 2))
        return error_new("%s: the text has a terminal's colour codes; save it without them",
                         input->name);
    return error_new("%s: not a profile in any format that heapsamp reads", input->name);
}

struct error *codec_read(const struct input *input, struct profile *profile)
{
    *profile = (struct profile){0};
    const struct codec *codec = cursor_done(input->bytes) ? NULL : detect(input->bytes);
    if (!codec)
        return refuse(input);
    profile->source = intern(input->name);
    profile->format = intern(codec->name);
    struct error *error = codec->read(input, profile);
    if (!error)
        error = error_context(profile_check(profile), "%s", input->name);
    if (error)
        profile_free(profile);
    return error;
}

struct error *codec_read_file(const char *path, struct profile *profile)
{
    *profile = (struct profile){0};
    struct input input;
    TRY(input_read(path, is_known, &input));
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

struct error *codec_write_file(const struct codec *codec, const struct profile *profile,
                               const struct write_options *options, const char *path)
{
    if (codec->binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_new("%s is a binary format; redirect the output or name a file with -o",
                         codec->name);
    struct output output;
    TRY(output_open(path, &output));
    return output_finish(&output, codec->write(profile, options, output.stream));
}
