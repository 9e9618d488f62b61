#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "codec/codec.h"
#include "inspect/site_names.h"
#include "process/outside_scan.h"
#include "process/target.h"
#include "util/text.h"
#include "view/text/name_notes.h"

static const char *output_path;
static bool wants_scan;

static const struct flag flags[] = {
    {"output", 'o', "FILE",
     "Where to write; - is standard output. The default is heap-PID-TIME.heap. An ending that "
     "convert knows, such as .pb.gz, chooses that format.",
     .text = &output_path},
    {"reach", 0, NULL, "Scan for lost blocks first. Without it, the snapshot holds the last scan.",
     .on = &wants_scan},
    {0},
};

/* NULL if the output is to be a plain snapshot. */
static const struct codec *format_asked_for(const char *path)
{
    const struct codec *codec;
    if (!path || text_ends_with(path, ".heap") || text_ends_with(path, ".txt"))
        return NULL;
    struct error *error = codec_choose_writer(NULL, path, &codec);
    codec = error ? NULL : codec;
    error_free(error);
    return codec;
}

static struct error *write_converted(const struct source *source, const struct codec *codec)
{
    struct profile profile;
    TRY(loader_read_process(&shared.loader, source, &profile));
    loader_warn_of_drops(&profile);
    name_notes_add_profile(&profile);
    input_protect(source->path);
    struct error *error = codec_write_file(
        codec, &profile, &(struct write_options){.type = profile.default_type}, output_path);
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

static void name_sites(void *unused, struct profiled_scan *job)
{
    (void)unused;
    site_names_find(job, true, UINT64_MAX);
}

static struct error *scan(const struct source *source)
{
    if (source_state(source) == SOURCE_RUNNING)
        return error_context(outside_scan_now(source, (struct outside_namer){name_sites, NULL}),
                             "cannot scan process %d", source->run.pid);
    error_warn("process %d has ended, so the snapshot holds its last scan, if any",
               source->run.pid);
    return NULL;
}

static struct error *dump(const struct source *source)
{
    if (wants_scan)
        TRY(scan(source));
    const struct codec *codec = format_asked_for(output_path);
    if (codec)
        return write_converted(source, codec);
    struct stat live, target;
    if (output_path && fstat(source->file, &live) == 0 && stat(output_path, &target) == 0 &&
        live.st_dev == target.st_dev && live.st_ino == target.st_ino)
        return error_new("%s is the live profile itself; choose another output", output_path);
    bool has_died = source_state(source) == SOURCE_DIED;
    const char *path = output_path;
    TRY(target_save(source, &path));
    if (!output_path)
        puts(path);
    if (has_died && is_safely_on_disk(path)) {
        source_remove(source);
        fprintf(stderr, "heapsamp: process %d was killed or crashed; its last state is now in %s\n",
                source->run.pid, text_printable(path));
    }
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    struct source source;
    TRY(target_open(invocation->operands[0], shared.live_folder, &source));
    struct error *error = dump(&source);
    source_close(&source);
    return error;
}

const struct command dump_command = {
    .name = "dump",
    .operands = "PID [--reach] [-o FILE]",
    .summary = "Write a snapshot of a running or killed process",
    .description = "Writes a snapshot of a process under 'heapsamp run' or 'attach', or with\n"
                   "HEAP_PROFILE_LIVE=1, without disturbing it. If the process has been killed or\n"
                   "has crashed, this recovers its last state.",
    .example = "heapsamp dump 4242 -o now.heap\n"
               "heapsamp dump 4242 --reach -o - | heapsamp top --type lost_space -",
    .flags = {flags, target_flags, load_flags},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
