#include "cli/gating.h"
#include "cli/shared_flags.h"
#include "cli/table.h"
#include "cli/write.h"
#include "profile/merge.h"
#include "series/series_last.h"

static const char *output_path, *format;

static const struct flag flags[] = {
    {"output", 'o', "FILE",
     "Write the difference as a profile, such as leak.pb.gz for pprof; - is standard output.",
     .text = &output_path},
    {"to", 0, "FORMAT", "The format to write, as for convert.", .text = &format},
    {0},
};

static struct error *write_difference(const struct codec *codec, const struct profile *before,
                                      struct profile *after)
{
    size_t type;
    if (table_type())
        TRY(profile_choose_type(before, table_type(), &type));
    TRY(merge_subtract(after, before));
    return write_profile(codec, after, table_type(), output_path ?: "-");
}

static struct error *run(struct invocation *invocation)
{
    const struct codec *codec = NULL;
    bool has_format = gating_format() != FORMAT_TEXT;
    if (has_format && format)
        return error_new("%s and --to ask for different outputs; choose one",
                         gating_format() == FORMAT_JSON ? "--json" : "--format");
    if (!has_format && (output_path || format))
        TRY(write_choose_format(format, output_path ?: "-", &codec));
    if (codec && table_is_grouped())
        return error_new("--group-by is for a table or JSON; a profile keeps its whole stacks");
    if (!codec && write_is_one_way())
        return error_new("--only is for writing a profile; add -o FILE or --to FORMAT");
    if (strcmp(invocation->operands[0], "-") == 0 && strcmp(invocation->operands[1], "-") == 0)
        return error_new("only one of OLD and NEW can be standard input");

    struct profile before, after;
    TRY(loader_read_file(&shared.loader, series_last(invocation->operands[0]), &before));
    struct error *error =
        loader_read_file(&shared.loader, series_last(invocation->operands[1]), &after);
    if (!error) {
        if (before.snapshot.run != after.snapshot.run)
            loader_warn_of_drops(&before);
        loader_warn_of_drops(&after);
        error = codec ? table_check_limit(&before, &after, invocation)
                            ?: write_difference(codec, &before, &after)
                      : table_print(&before, &after, output_path ?: "-", invocation);
    }
    profile_free(&before);
    profile_free(&after);
    return error;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "OLD NEW",
    .summary = "Show what grew and shrank between two profiles",
    .description =
        "Shows the call paths that changed, largest first. A change that sampling alone\n"
        "could explain is marked with ~ and listed last. The two profiles may come from\n"
        "one run, from two runs, or from two builds. A prefix stands for its last\n"
        "snapshot.",
    .example = "heapsamp diff heap.0001.heap heap.0002.heap\n"
               "heapsamp diff heap.0001.heap heap.0002.heap -o leak.pb.gz\n"
               "heapsamp diff heap.0001.heap heap.0002.heap --only growth -o leak.heapprofile\n"
               "heapsamp diff baseline.pb.gz heap --fail-above 5% --format markdown",
    .flags = {flags, write_flags, table_flags, format_flags, blame_flags, load_flags},
    .common = {"output", "type", "limit", "fail-above", "format", "binary-dir"},
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
