#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "codec/codec.h"
#include "inspect/profiled/named_scan.h"
#include "process/outside_scan.h"
#include "series/service.h"
#include "util/text.h"
#include "view/text/name_notes.h"

static const char *output_path;
static bool wants_scan, wants_contents, has_died;

static const struct flag flags[] = {
    {"output", 'o', "FILE",
     "Where to write; - is standard output. The default is heap-PID-TIME.heap. An ending that "
     "convert knows, such as .pb.gz, chooses that format.",
     .text = &output_path},
    {"reach", 0, NULL, "Scan for lost blocks first. Without it, the snapshot holds the last scan.",
     .on = &wants_scan},
    {"contents", 0, NULL, "Scan, and keep a few bytes that lost blocks have in common.",
     .on = &wants_contents},
    {0},
};

/* Other files get a plain snapshot. */
static bool asks_for_conversion(const char *path)
{
    return path && !text_ends_with(path, ".txt") && codec_of_ending(path);
}

static struct error *write_converted(struct service *service)
{
    struct service_profiles profiles;
    struct profile profile;
    TRY(service_read(service, &shared.loader, &profiles));
    for (size_t i = 0; i < service->sources.count; i++) {
        loader_warn_of_drops(&profiles.items[i]);
        input_protect(service->sources.items[i].path);
    }
    TRY(service_sum(&profiles, &profile));
    name_notes_add_profile(&profile);
    struct error *error = codec_save(&profile, output_path);
    profile_free(&profile);
    return error;
}

static bool is_safely_on_disk(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_safe = file >= 0 && fsync(file) == 0;
    if (file >= 0)
        close(file);
    return is_safe;
}

static struct error *scan(const struct source *source)
{
    if (source_state(source) == SOURCE_RUNNING)
        return error_context(named_scan_now(source, wants_contents, 0), "cannot scan process %d",
                             source->run.pid);
    error_warn("process %d has ended, so the snapshot holds its last scan, if any",
               source->run.pid);
    return NULL;
}

/* Scripts take the one line on stdout for the name of the file. */
static void tell_saved(const struct source *source, const char *path)
{
    static size_t count;
    if (count++)
        fprintf(stderr, "heapsamp: its descendant %d (%s) is in %s\n", source->process.pid,
                text_printable(source->process.name), text_printable(path));
    else if (!output_path)
        puts(path);
    if (count == 1 && has_died && is_safely_on_disk(path)) {
        source_remove(source);
        fprintf(stderr, "heapsamp: process %d was killed or crashed; its last state is now in %s\n",
                source->run.pid, text_printable(path));
    }
}

static struct error *write_snapshots(const struct service *service)
{
    const struct source *first = service->sources.items;
    struct stat live, output;
    const bool exists = output_path && stat(output_path, &output) == 0;
    if (exists && fstat(first->file, &live) == 0 && live.st_dev == output.st_dev &&
        live.st_ino == output.st_ino)
        return error_new("%s is the live profile itself; choose another output", output_path);
    has_died = source_state(first) == SOURCE_DIED;
    const bool is_stream = output_path && (strcmp(output_path, "-") == 0 ||
                                           text_starts_with(output_path, "/dev/std") ||
                                           (exists && !S_ISREG(output.st_mode)));
    if (!is_stream)
        return service_save(service, output_path, tell_saved);
    if (service->sources.count > 1)
        error_warn("a snapshot holds one process, so the descendants are left out; write to a "
                   "file to get them");
    return live_process_save(first, &output_path);
}

static struct error *dump(struct service *service)
{
    if (wants_scan || wants_contents)
        TRY(scan(service->sources.items));
    for (size_t i = 1; (wants_scan || wants_contents) && i < service->sources.count; i++)
        error_warn_of(scan(&service->sources.items[i]));
    return asks_for_conversion(output_path) ? write_converted(service) : write_snapshots(service);
}

static struct error *run(struct invocation *invocation)
{
    struct service service;
    TRY(service_open(
        invocation->operands[0],
        (struct service_options){shared.live_folder, shared.with_children, .may_be_dead = true},
        &service));
    struct error *error = dump(&service);
    service_close(&service);
    return error;
}

const struct command dump_command = {
    .name = "dump",
    .operands = "PID [--reach] [-o FILE]",
    .summary = "Write a snapshot of a running or killed process",
    .description = "Writes a snapshot of a process under 'heapsamp run' or 'attach', or with\n"
                   "HEAP_PROFILE_LIVE=1, without disturbing it. If the process has been killed or\n"
                   "has crashed, this recovers its last state. Each descendant gets a file beside\n"
                   "it, with _PID in its name. A converted profile is the sum of them all.",
    .example = "heapsamp dump 4242 -o now.heap\n"
               "heapsamp dump 4242 --reach -o - | heapsamp top --type lost_space -",
    .flags = {flags, target_flags, children_flags, load_flags},
    .common = {"output", "reach"},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
