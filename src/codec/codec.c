#include "codec/codec.h"

#include <unistd.h>

#include "codec/bpftrace.h"
#include "codec/folded.h"
#include "codec/heap.h"
#include "codec/jemalloc.h"
#include "codec/pprof_write.h"
#include "util/intern.h"
#include "util/output.h"
#include "util/text.h"

/* Detection goes down the table, so formats with a clear signature come first. */
static const struct codec codecs[] = {
    {.name = "heap", .detect = heap_detect, .read = heap_read},
    {.name = "jemalloc", .detect = jemalloc_detect, .read = jemalloc_read},
    {.name = "bpftrace", .detect = bpftrace_detect, .read = bpftrace_read},
    {.name = "pprof", .write = pprof_write, .endings = {".pb.gz", ".pprof", ".pb"}, .binary = true},
    {.name = "folded", .write = folded_write, .endings = {".folded", ".collapsed", ".txt"}},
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

struct error *codec_read(const struct input *input, struct profile *profile)
{
    *profile = (struct profile){0};
    if (cursor_done(input->bytes))
        return error_new("%s: the file is empty", input->name);
    const struct codec *codec = detect(input->bytes);
    struct cursor head = input->bytes;
    if (!codec && cursor_take(&head, "\177ELF"))
        return error_new("%s: this is a program, not a profile; give only the profile, which "
                         "names its program",
                         input->name);
    if (!codec)
        return error_new("%s: not a profile in any format that heapsamp reads", input->name);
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
