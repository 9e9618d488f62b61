#include "series/loader.h"

#include <unistd.h>

#include "codec/codec.h"
#include "profile/allocator_frames.h"
#include "profile/drop_frames.h"
#include "profile/profiler_frames.h"
#include "symbol/demangle.h"
#include "symbol/symbolizer.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/readable.h"

static enum signature signature_of(void *symbolizer, const struct frame *frame)
{
    return symbolizer_signature(symbolizer, frame);
}

/* Filters change which stacks are shown, and not how much memory the process has. */
static int64_t recorded_bytes(const struct profile *profile)
{
    double bytes = 0;
    for (size_t i = 0; profile->snapshot.version && i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        bytes += (double)sample->values[HEAP_INUSE_SPACE];
        bytes += sample->site ? (double)sample->site->aside[HEAP_INUSE_SPACE] : 0;
    }
    return bytes < 0x1p61 ? (int64_t)bytes : INT64_C(1) << 61;
}

/* Of a series, only the first file with something to say gets a warning. */
static void apply_filter(struct loader *loader, struct profile *profile)
{
    int64_t recorded = recorded_bytes(profile);
    size_t count = profile->samples.count, too_short = filter_apply(&loader->filter, profile);
    profile->snapshot.memory.filtered = recorded - recorded_bytes(profile);
    if (loader->has_warned_of_filter)
        return;
    loader->has_warned_of_filter = true;
    if (too_short && loader->filter.short_stacks == FILTER_UNSET)
        error_warn("%s: left out %zu of %zu samples that have fewer than two frames after the "
                   "default filters; --shortStack keeps them",
                   profile->source, too_short, count);
    else if (count && !profile->samples.count)
        error_warn("%s: no stack passes the filters", profile->source);
    else
        loader->has_warned_of_filter = false;
}

void loader_prepare(struct loader *loader, struct profile *profile)
{
    if (!loader->symbolizer) {
        loader->symbolizer =
            symbolizer_new(loader->binary_folders.items, loader->binary_folders.count);
        if (loader->skips_libc)
            symbolizer_skip_libc(loader->symbolizer);
        loader->blame_rules.signature_of = signature_of;
        loader->blame_rules.context = loader->symbolizer;
    }
    demangle_profile(profile);
    /* Also beforehand, so that the allocator's library need not be found. */
    allocator_frames_drop(profile);
    symbolizer_apply(loader->symbolizer, profile);
    jit_map_apply(&loader->jit_map, profile);
    profiler_frames_label(profile);
    drop_frames_apply(profile);
    allocator_frames_drop(profile);
    apply_filter(loader, profile);
    profile_mark_overloads(profile);
}

struct error *loader_read_file(struct loader *loader, const char *path, struct profile *profile)
{
    return loader_read_in_series(loader, path, NULL, profile);
}

struct error *loader_read_in_series(struct loader *loader, const char *path,
                                    struct known_stacks *known, struct profile *profile)
{
    progress_begin("reading %s", input_name(path));
    struct error *error = codec_read_in_series(path, known, profile);
    if (!error)
        loader_prepare(loader, profile);
    progress_end();
    return error;
}

/* Where the tool can open a module that is in a container, or has been replaced on disk. */
static const char *reachable_path(const struct source *source, const struct module *module)
{
    pid_t pid = source->process.pid;
    if (!pid || !module->path || module->path[0] != '/')
        return module->path;
    const char *program = intern_format("/proc/%d/exe", pid);
    char link[PATH_MAX];
    ssize_t length = module->main ? readlink(program, link, sizeof(link)) : 0;
    if (length > 0 && intern_bytes(link, length) == intern_format("%s (deleted)", module->path))
        return program;
    const char *inside = intern_format("/proc/%d/root%s", pid, module->path);
    return process_has_own_namespace(pid, "mnt") && access(inside, R_OK) == 0 ? inside
                                                                              : module->path;
}

static void prepare_live(struct loader *loader, const struct source *source,
                         struct profile *profile)
{
    struct module *modules = profile->modules.items;
    const char **paths = memory_zeroed(profile->modules.count, sizeof(*paths));
    for (size_t i = 0; i < profile->modules.count; i++) {
        paths[i] = modules[i].path;
        modules[i].path = reachable_path(source, &modules[i]);
    }
    loader_prepare(loader, profile);
    for (size_t i = 0; i < profile->modules.count; i++)
        profile->modules.items[i].path = paths[i];
    free(paths);
}

struct error *loader_read_process(struct loader *loader, const struct source *source,
                                  struct profile *profile)
{
    *profile = (struct profile){0};
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &(struct source_request){0}, &snapshot));
    struct input input = {.name = source->path,
                          .bytes = {snapshot.text, snapshot.text + snapshot.size}};
    struct error *error = codec_read(&input, profile);
    free(snapshot.text);
    if (!error)
        prepare_live(loader, source, profile);
    return error;
}

void loader_warn_of_drops(const struct profile *profile)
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
        {snapshot->drops.modules, "module", "could not be recorded, so some stacks are cut"},
        {snapshot->drops.hooks, "allocator hook",
         "could not be installed, so blocks may be missing, and freed ones may look live"},
    };
    for (size_t i = 0; i < COUNT_OF(drops); i++)
        if (drops[i].count)
            error_warn("%s: %s %s", profile->source,
                       readable_counted(drops[i].count, drops[i].what), drops[i].effect);
}

void loader_free(struct loader *loader)
{
    for (size_t i = 0; i < loader->parents.count; i++) {
        series_free(loader->parents.items[i].series);
        free(loader->parents.items[i].series);
    }
    vector_free(&loader->parents);
    symbolizer_free(loader->symbolizer);
    jit_map_free(&loader->jit_map);
    filter_free(&loader->filter);
}
