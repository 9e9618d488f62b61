#include "cli/load.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/codec.h"
#include "profile/allocator_frames.h"
#include "profile/filter.h"
#include "symbol/demangle.h"
#include "symbol/jit_map.h"
#include "symbol/symbolizer.h"
#include "util/progress.h"
#include "util/readable.h"

static struct word_list binary_folders;
static struct symbolizer *symbolizer;
static struct jit_map jit_map;
static struct filter filter = {FILTER_UNSET, FILTER_UNSET, FILTER_UNSET, FILTER_UNSET,
                               FILTER_UNSET, FILTER_UNSET, {0}};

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

static struct error *choose_jit_map(const char *path)
{
    jit_map.chosen = path;
    return access(path, R_OK) == 0 ? NULL : error_new("%s: %s", path, strerror(errno));
}

static struct error *add_focus(const char *pattern)
{
    return filter_add_pattern(&filter, FILTER_FOCUS, pattern);
}

static struct error *add_ignore(const char *pattern)
{
    return filter_add_pattern(&filter, FILTER_IGNORE, pattern);
}

static struct error *add_hide(const char *pattern)
{
    return filter_add_pattern(&filter, FILTER_HIDE, pattern);
}

const struct flag load_flags[] = {
    {"binary-dir", 0, "DIR", "Look here first for binaries and debug files. May be repeated.",
     .parse = add_binary_folder},
    {"perf-map", 0, "FILE",
     "Names of JIT code. Default: perf-PID.map beside the profile or in /tmp.",
     .parse = choose_jit_map},
    {"focus", 0, "REGEX",
     "Keep only stacks with a matching function. file:REGEX and module:REGEX match those. May be "
     "repeated.",
     .parse = add_focus},
    {"ignore", 0, "REGEX", "Leave out stacks with a matching function.", .parse = add_ignore},
    {"hide", 0, "REGEX", "Remove matching functions from stacks.", .parse = add_hide},
    {"unresolveds", 0, NULL,
     "Keep frames that are only an address. This and the next four are off for perf and DTrace "
     "input.",
     .toggle = &filter.unresolved},
    {"sysinternals", 0, NULL, "Keep the frames of program start-up.",
     .toggle = &filter.system_internals},
    {"v8internals", 0, NULL, "Keep V8's own frames.", .toggle = &filter.v8_internals},
    {"shortStack", 0, NULL, "Keep samples with fewer than two frames.",
     .toggle = &filter.short_stacks},
    {"optimizationinfo", 0, NULL, "Tell optimized JavaScript (*f) from the rest (~f).",
     .toggle = &filter.tiers},
    {"v8gc", 0, NULL, "Keep V8's scavenger even without --v8internals.",
     .toggle = &filter.v8_collector},
    {0},
};

static enum signature signature_of(const struct frame *frame)
{
    return symbolizer ? symbolizer_signature(symbolizer, frame) : SIGNATURE_UNKNOWN;
}

struct blame_rules load_blame_rules = {.signature_of = signature_of};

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

/* Of a series, only the first file with something to say gets a warning. */
static void apply_filter(struct profile *profile)
{
    static bool warned;
    size_t count = profile->samples.count, too_short = filter_apply(&filter, profile);
    if (warned)
        return;
    warned = true;
    if (too_short && filter.short_stacks == FILTER_UNSET)
        error_warn("%s: left out %zu of %zu samples that have fewer than two frames after the "
                   "default filters; --shortStack keeps them",
                   profile->source, too_short, count);
    else if (count && !profile->samples.count)
        error_warn("%s: no stack passes the filters", profile->source);
    else
        warned = false;
}

struct error *load_prepare(struct profile *profile)
{
    if (!symbolizer)
        symbolizer = symbolizer_new(binary_folders.items, binary_folders.count);
    demangle_profile(profile);
    /* Also beforehand, so that the allocator's library need not be found. */
    allocator_frames_drop(profile);
    symbolizer_apply(symbolizer, profile);
    jit_map_apply(&jit_map, profile);
    allocator_frames_drop(profile);
    apply_filter(profile);
    return NULL;
}

struct error *load_file(const char *path, struct profile *profile)
{
    progress_begin("reading %s", input_name(path));
    struct error *error = codec_read_file(path, profile) ?: load_prepare(profile);
    progress_end();
    return error;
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

struct suppressions load_suppressions;

struct error *load_add_suppressions(const char *path)
{
    struct input input;
    TRY(input_read(path, NULL, &input));
    struct error *error = suppressions_read(&load_suppressions, &input);
    input_free(&input);
    return error;
}

void load_finish(void)
{
    suppressions_free(&load_suppressions);
    symbolizer_free(symbolizer);
    symbolizer = NULL;
    jit_map_free(&jit_map);
    filter_free(&filter);
}
