#include "cli/gating.h"
#include "cli/shared_flags.h"
#include "cli/table.h"
#include "series/series_last.h"

static struct error *run(struct invocation *invocation)
{
    struct profile profile;
    TRY(loader_read_file(&shared.loader, series_last(invocation->operands[0]), &profile));
    loader_warn_of_drops(&profile);
    struct error *error = table_print(NULL, &profile, "-", invocation);
    profile_free(&profile);
    return error;
}

const struct command top_command = {
    .name = "top",
    .operands = "FILE|PREFIX",
    .summary = "Show the largest sites of a profile",
    .description = "Shows the call paths that hold the most, each with a 95% interval or the word\n"
                   "\"exact\". The file - is standard input, and a prefix is its last snapshot.",
    .example = "heapsamp top heap.0002.heap\n"
               "heapsamp top heap --type peak_space --fail-above 100M",
    .flags = {table_flags, format_flags, blame_flags, load_flags},
    .common = {"type", "limit", "group-by", "fail-above", "format", "binary-dir"},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
