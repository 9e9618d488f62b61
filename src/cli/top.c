#include "cli/shared_flags.h"
#include "cli/table.h"

static struct error *run(struct invocation *invocation)
{
    struct profile profile;
    TRY(loader_read_file(&shared.loader, invocation->operands[0], &profile));
    loader_warn_of_drops(&profile);
    struct error *failure,
        *error = table_check_limit(NULL, &profile, &failure) ?: table_print(NULL, &profile, "-");
    profile_free(&profile);
    report_limit(failure, invocation);
    return error;
}

const struct command top_command = {
    .name = "top",
    .operands = "FILE",
    .summary = "Show the largest sites of a profile",
    .description = "Shows the call paths that hold the most, each with a 95% interval or the word\n"
                   "\"exact\". The file - is standard input.",
    .example = "heapsamp top heap.0002.heap\n"
               "heapsamp top heap.0002.heap --type alloc_space -n 5",
    .flags = {table_flags, blame_flags, load_flags},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
