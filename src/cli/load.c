#include "cli/load.h"

#include <errno.h>
#include <sys/stat.h>

#include "codec/codec.h"
#include "profile/allocator_frames.h"
#include "symbol/symbolizer.h"
#include "util/readable.h"

static struct word_list binary_folders;
static struct symbolizer *symbolizer;

static struct error *add_binary_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_new("%s: %s", path, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return error_new("%s is not a folder; give the folder that holds it", path);
    vector_push(&binary_folders, path);
    return NULL;
}

const struct flag load_flags[] = {
    {"binary-dir", 0, "DIR", "Look here first for binaries and debug files. May be repeated.",
     .parse = add_binary_folder},
    {0},
};

struct blame_rules load_blame_rules;

static struct error *add_wrapper(const char *pattern)
{
    vector_push(&load_blame_rules.wrappers, pattern);
    return NULL;
}

static struct error *add_not_wrapper(const char *pattern)
{
    vector_push(&load_blame_rules.not_wrappers, pattern);
    return NULL;
}

const struct flag load_blame_flags[] = {
    {"wrapper", 0, "FUNCTION",
     "Blame the callers of this function. * stands for any text. May be repeated.",
     .parse = add_wrapper},
    {"not-wrapper", 0, "FUNCTION", "Blame this function even if it looks like a wrapper.",
     .parse = add_not_wrapper},
    {0},
};

struct error *load_prepare(struct profile *profile)
{
    if (!symbolizer)
        symbolizer = symbolizer_new(binary_folders.items, binary_folders.count);
    symbolizer_apply(symbolizer, profile);
    allocator_frames_drop(profile);
    return NULL;
}

struct error *load_file(const char *path, struct profile *profile)
{
    TRY(codec_read_file(path, profile));
    return load_prepare(profile);
}

struct error *load_input(const struct input *input, struct profile *profile)
{
    TRY(codec_read(input, profile));
    return load_prepare(profile);
}

void load_warn_of_drops(const struct profile *profile)
{
    const struct snapshot *snapshot = &profile->snapshot;
    const struct {
        int64_t count;
        const char *what, *effect;
    } drops[] = {
        {snapshot->drops.samples, "sample", "could not be recorded, so figures are too low"},
        {snapshot->drops.frees, "free", "could not be recorded, so live figures are too high"},
        {snapshot->drops.shortened, "sample", "went to shortened stacks: the site table was full"},
        {snapshot->drops.snapshots, "earlier snapshot", "could not be written"},
    };
    for (size_t i = 0; i < COUNT_OF(drops); i++)
        if (drops[i].count)
            error_warn("%s: %s %s%s %s", profile->source, readable_count(drops[i].count).text,
                       drops[i].what, drops[i].count == 1 ? "" : "s", drops[i].effect);
}

struct blame *load_blame(const struct profile *profile)
{
    return blame_new(profile, &load_blame_rules);
}

void load_finish(void)
{
    symbolizer_free(symbolizer);
    symbolizer = NULL;
}
