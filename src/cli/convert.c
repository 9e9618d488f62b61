#include "cli/shared_flags.h"
#include "cli/write.h"
#include "profile/merge.h"
#include "series/series_last.h"
#include "util/progress.h"

static const char *output_path, *format, *type_name;

static const struct flag flags[] = {
    {"output", 'o', "FILE", "Where to write; - is standard output.", .text = &output_path},
    {"to", 0, "FORMAT",
     "pprof, folded, heapprofile or cpuprofile. By default the ending of the output decides.",
     .text = &format},
    {"type", 0, "TYPE", "The sample type to write, or in pprof to show first.", .text = &type_name},
    {0},
};

static struct error *load_sum(const struct invocation *invocation, struct profile *sum)
{
    TRY(loader_read_file(&shared.loader, series_last(invocation->operands[0]), sum));
    loader_warn_of_drops(sum);
    for (size_t i = 1; i < invocation->count; i++) {
        progress_step(i, invocation->count);
        struct profile next;
        TRY(loader_read_file(&shared.loader, series_last(invocation->operands[i]), &next));
        loader_warn_of_drops(&next);
        struct error *error = merge_add(sum, &next);
        profile_free(&next);
        TRY(error);
    }
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    if (!output_path && !format)
        return error_new("convert needs an output, such as -o heap.pb.gz or --to folded");
    const char *path = output_path ?: "-";
    const struct codec *codec;
    TRY(write_choose_format(format, path, &codec));
    struct profile sum;
    if (invocation->count > 1)
        progress_begin("summing %zu files", invocation->count);
    struct error *error = load_sum(invocation, &sum);
    if (invocation->count > 1)
        progress_end();
    error = error ?: write_profile(codec, &sum, type_name, path);
    profile_free(&sum);
    return error;
}

const struct command convert_command = {
    .name = "convert",
    .operands = "FILE|PREFIX... -o FILE",
    .summary = "Write a profile in another format",
    .description =
        "Writes a symbolized profile for another viewer. Several inputs are summed.\n"
        "The input - is standard input. It reads heap profiles of heapsamp, gperftools,\n"
        "jemalloc, heaptrack, massif and DHAT; pprof, folded stacks, speedscope's JSON,\n"
        ".heapprofile, .cpuprofile, gperftools' CPU profiles, and the text of perf\n"
        "script, DTrace and bpftrace.",
    .example = "heapsamp convert heap.0002.heap -o heap.pb.gz\n"
               "heapsamp convert heap.0002.heap --to folded | flamegraph.pl > heap.svg\n"
               "perf script | heapsamp convert - -o app.cpuprofile",
    .flags = {flags, write_flags, load_flags},
    .common = {"output", "to", "type"},
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run,
};
