#include "process/live_process.h"

#include <unistd.h>

#include "process/find.h"
#include "util/intern.h"
#include "util/output.h"

struct error *live_process_open(const char *target, const char *folder, struct source *source)
{
    return find_target(target, find_folder(folder), source);
}

struct error *live_process_open_running(const char *target, const char *folder,
                                        struct source *source)
{
    TRY(live_process_open(target, folder, source));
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

bool live_process_follow(struct source *source, const char *folder)
{
    return source_state(source) == SOURCE_RUNNING ||
           (!live_process_has_ended(source) && find_successor(source, find_folder(folder)));
}

bool live_process_has_ended(const struct source *source)
{
    struct process process = source->process;
    return process.pid ? !process_refresh(&process) : source_state(source) != SOURCE_RUNNING;
}

const char *live_process_ending(const struct source *source)
{
    return intern_format("process %d %s", source->process.pid ?: source->run.pid,
                         !live_process_has_ended(source)       ? "has stopped profiling"
                         : source_state(source) == SOURCE_DIED ? "was killed or crashed"
                                                               : "has ended");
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

struct error *live_process_save(const struct source *source, const char **path)
{
    *path = *path ?: unused_name(source);
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &(struct source_request){0}, &snapshot));
    if (snapshot.gap == LIVE_JUST_FORKED)
        error_warn("process %d has not allocated since it was forked, so the sites that it "
                   "inherited are missing; its parent has them",
                   source->run.pid);
    else if (snapshot.gap)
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
