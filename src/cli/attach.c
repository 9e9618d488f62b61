#include "cli/attach.h"

#include <unistd.h>

#include "cli/load.h"
#include "codec/codec.h"
#include "process/find.h"
#include "util/intern.h"
#include "util/output.h"
#include "util/text.h"

static const char *live_folder;

const struct flag attach_flags[] = {
    {"live-dir", 0, "DIR",
     "Where a dead process left its live profile. The default is HEAP_PROFILE_LIVE_DIR, or "
     "/dev/shm.",
     .text = &live_folder},
    {0},
};

struct error *attach_open(const char *target, struct source *source)
{
    return find_target(target, find_folder(live_folder), source);
}

struct error *attach_open_running(const char *target, struct source *source)
{
    TRY(attach_open(target, source));
    enum source_state state = source_state(source);
    if (state == SOURCE_RUNNING)
        return NULL;
    source_close(source);
    if (state == SOURCE_CLOSED)
        return error_new("process %d is gone", source->run.pid);
    return error_new(
        "process %d is gone: it was killed or crashed; for its last state, run: heapsamp dump %s",
        source->run.pid, target);
}

bool attach_follow(struct source *source)
{
    return source_state(source) == SOURCE_RUNNING ||
           (!attach_has_ended(source) && find_successor(source, find_folder(live_folder)));
}

bool attach_has_ended(const struct source *source)
{
    struct process process = source->process;
    return process.pid ? !process_refresh(&process) : source_state(source) != SOURCE_RUNNING;
}

const char *attach_ending(const struct source *source)
{
    return intern_format("process %d %s", source->process.pid ?: source->run.pid,
                         !attach_has_ended(source)             ? "has stopped profiling"
                         : source_state(source) == SOURCE_DIED ? "was killed or crashed"
                                                               : "has ended");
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

static struct error *symbolize(const struct source *source, struct profile *profile)
{
    struct module *modules = profile->modules.items;
    const char **paths = memory_zeroed(profile->modules.count, sizeof(*paths));
    for (size_t i = 0; i < profile->modules.count; i++) {
        paths[i] = modules[i].path;
        modules[i].path = reachable_path(source, &modules[i]);
    }
    struct error *error = load_prepare(profile);
    for (size_t i = 0; i < profile->modules.count; i++)
        profile->modules.items[i].path = paths[i];
    free(paths);
    return error;
}

struct error *attach_load(const struct source *source, struct profile *profile)
{
    *profile = (struct profile){0};
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &(struct source_request){0}, &snapshot));
    struct input input = {.name = source->path,
                          .bytes = {snapshot.text, snapshot.text + snapshot.size}};
    struct error *error = codec_read(&input, profile);
    free(snapshot.text);
    return error ?: symbolize(source, profile);
}

static const char *unused_name(const struct source *source)
{
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime(&now));
    const char *stem = intern_format("heap-%d-%s", source->process.pid ?: source->run.pid, stamp);
    const char *name = intern_format("%s.heap", stem);
    for (int attempt = 2; access(name, F_OK) == 0; attempt++)
        name = intern_format("%s-%d.heap", stem, attempt);
    return name;
}

struct error *attach_save(const struct source *source, const char **path)
{
    *path = *path ?: unused_name(source);
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &(struct source_request){0}, &snapshot));
    if (snapshot.is_incomplete)
        error_warn("%s could not grow, so sites are missing; is its file system full?",
                   source->path);
    struct output output;
    struct error *error = output_open(*path, &output);
    if (!error) {
        fwrite(snapshot.text, 1, snapshot.size, output.stream);
        error = output_finish(&output, NULL);
    }
    free(snapshot.text);
    return error;
}
