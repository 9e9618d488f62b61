#include "cli/record/time_outputs.h"

#include <unistd.h>

#include "cli/shared_flags.h"
#include "codec/codec.h"
#include "common/time_table.h"
#include "series/time_tables.h"
#include "util/intern.h"
#include "util/output.h"
#include "view/text/name_notes.h"
#include "view/text/time_summary.h"

static const char *paths[TIME_KINDS];
static bool is_written[TIME_KINDS];
static struct time_tables *tables;

const struct flag time_outputs_flags[] = {
    {"cpu", 0, "FILE",
     "Record CPU time too, and write it in pprof's format, or the one that the ending names.",
     .text = &paths[TIME_CPU]},
    {"wall", 0, "FILE", "The same for the wall-clock time of every thread, running or blocked.",
     .text = &paths[TIME_WALL]},
    {0},
};

/* Tries the file now, so that a mistyped folder does not cost a whole run. */
static struct error *check_output(const char *path)
{
    if (!*path || strcmp(path, "-") == 0)
        return error_new("name a file; standard output is the program's");
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return NULL;
    struct output output;
    TRY(output_open(path, &output));
    error_free(output_finish(&output, error_new("only a trial")));
    return NULL;
}

bool time_outputs_are_asked(void)
{
    return paths[TIME_CPU] || paths[TIME_WALL];
}

struct error *time_outputs_prepare(void)
{
    if (!time_outputs_are_asked())
        return NULL;
    if (paths[TIME_CPU] && paths[TIME_WALL] && strcmp(paths[TIME_CPU], paths[TIME_WALL]) == 0)
        return error_new("--cpu and --wall name the same file");
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        if (paths[kind])
            TRY(error_context(check_output(paths[kind]), "--%s", time_outputs_flags[kind].name));
    tables = time_tables_new();
    return NULL;
}

struct error *time_outputs_variable(const char *root, const char *folder, uid_t user,
                                    const char **value)
{
    const char *path;
    *value = NULL;
    if (!tables)
        return NULL;
    TRY(time_tables_folder(tables, intern_format("%s%s", root, folder), user, &path));
    *value =
        intern_format("%s:%d:%s", paths[TIME_WALL] ? "wall" : "cpu", getpid(), path + strlen(root));
    return NULL;
}

struct error *time_outputs_export(const char *live_folder)
{
    const char *places[] = {live_folder, getenv("TMPDIR"), "/tmp"}, *value = NULL;
    struct error *error = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && !value; i++) {
        if (!places[i] || *places[i] != '/')
            continue;
        error_free(error);
        error = time_outputs_variable("", places[i], geteuid(), &value);
    }
    if (value)
        setenv(TIME_TABLE_VARIABLE, value, true);
    return error;
}

void time_outputs_step(void)
{
    if (tables)
        time_tables_sweep(tables);
}

static struct error *write_one(struct profile *profile, const char *path, pid_t program)
{
    profile->source = intern(path);
    profile->snapshot.pid = program; /* For a JIT compiler's map. */
    TRY(error_context(profile_check(profile), "%s", path));
    loader_prepare(&shared.loader, profile);
    name_notes_add_profile(profile);
    return codec_save(profile, path);
}

void time_outputs_write(pid_t program)
{
    if (tables && !time_tables_finish(tables)) {
        error_warn("no process recorded its time, so there is no time profile");
        return;
    }
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        struct error *error =
            paths[kind] ? write_one(time_tables_profile(tables, kind), paths[kind], program) : NULL;
        is_written[kind] = paths[kind] && !error;
        if (error)
            error_print(error);
    }
}

void time_outputs_summarise(void)
{
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        if (is_written[kind])
            time_summary_print(tables, kind, &shared.loader.blame_rules.origins);
}

void time_outputs_free(void)
{
    time_tables_free(tables);
    tables = NULL;
}
