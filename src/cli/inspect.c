#include <limits.h>

#include "cli/shared_flags.h"
#include "codec/codec.h"
#include "inspect/inspector.h"
#include "process/family.h"
#include "process/live_process.h"
#include "process/live_scan.h"
#include "profile/merge.h"
#include "series/type_origins.h"
#include "util/intern.h"
#include "view/inspection/inspection_view.h"

static const char *output_path;
static bool wants_json, wants_contents, stops;
static size_t rows = 8;

static const struct flag flags[] = {
    {"json", 0, NULL, "Print everything as JSON.", .on = &wants_json},
    {"output", 'o', "FILE",
     "Also save a profile for top, diff and report. It is pprof's unless the ending asks for "
     "another format.",
     .text = &output_path},
    {"limit", 'n', "N", "Show at most N holders and types; 0 shows all. Default: 8.",
     .count = &rows},
    {"contents", 0, NULL,
     "Show the texts and numbers that each type's blocks have in common. They may be secret.",
     .on = &wants_contents},
    {"stop", 0, NULL,
     "Stop the process while its memory is copied, for figures of one instant. That takes about a "
     "second for each GiB.",
     .on = &stops},
    {"binary-dir", 0, "DIR", "Look here first for binaries and debug files. May be repeated.",
     .list = &shared.loader.binary_folders},
    {0},
};

/* A process that is profiled too can say where its types were allocated. */
static struct error *inspect(const char *operand, struct inspection *inspection)
{
    struct inspection_options options = {shared.loader.binary_folders.items,
                                         shared.loader.binary_folders.count, wants_contents,
                                         .wants_profile = output_path != NULL, .stops = stops};
    struct source source = {0};
    const bool is_profiled = process_parse_pid(operand) &&
                             error_is_none(live_process_open_running(operand, NULL, &source));
    options.guide = is_profiled ? live_scan_state(source.file).guide : 0;
    struct error *error = inspector_run(operand, &options, inspection);
    if (!error && options.guide)
        error_free(type_origins_name(&shared.loader, &source, inspection));
    source_close(&source);
    return error;
}

struct results {
    VECTOR(struct inspection) inspections;
    VECTOR(struct uninspected) missing;
};

static struct error *add_inspection(const char *operand, struct results *results)
{
    struct inspection inspection;
    struct error *error = inspect(operand, &inspection);
    if (error)
        inspector_free(&inspection);
    else
        vector_push(&results->inspections, inspection);
    return error;
}

static void add_descendants(const char *operand, struct results *results)
{
    struct family family = {0};
    if (process_read(process_parse_pid(operand), vector_extend(&family.members, 1)))
        family_update(&family, true);
    for (size_t i = 1; i < family.members.count; i++) {
        struct process *process = &family.members.items[i];
        struct error *error = add_inspection(intern_format("%d", process->pid), results);
        if (!error)
            results->inspections.items[results->inspections.count - 1].command =
                process_title(process->pid);
        if (error && process_runs_program(process)) {
            error_warn("a descendant is left out: %s", error_message(error));
            vector_push(&results->missing,
                        {process->pid, process_title(process->pid), intern(error_message(error))});
        }
        error_free(error);
    }
    family_free(&family);
}

static struct error *answer(const struct results *results)
{
    struct inspection *all = results->inspections.items;
    const size_t count = results->inspections.count;
    const bool prints = !output_path || strcmp(output_path, "-") != 0;
    if (prints && wants_json)
        inspection_print_json(all, count, results->missing.items, results->missing.count, stdout);
    else if (prints)
        inspection_print_family_text(all, count, rows, stdout);
    for (size_t i = 1; output_path && i < count; i++)
        TRY(merge_add(&all->profile, &all[i].profile));
    return output_path ? codec_save(&all->profile, output_path) : NULL;
}

static struct error *run(struct invocation *invocation)
{
    struct results results = {0};
    struct error *error = add_inspection(*invocation->operands, &results);
    if (!error && shared.with_children)
        add_descendants(*invocation->operands, &results);
    error = error ?: answer(&results);
    for (size_t i = 0; i < results.inspections.count; i++)
        inspector_free(&results.inspections.items[i]);
    vector_free(&results.inspections);
    vector_free(&results.missing);
    return error;
}

const struct command inspect_command = {
    .name = "inspect",
    .operands = "PID|CORE [--json] [-o FILE]",
    .summary = "Show what any process's or core's heap holds, and what is lost",
    .description = "Reads the heap of a running process or a core file: its types, the variables\n"
                   "that hold them, and the blocks that are lost. It needs no earlier profiling,\n"
                   "and the process goes on running. Debug information gives more names.\n"
                   "Its descendants are read too, and of like workers the worst is shown.",
    .example = "heapsamp inspect 4242\n"
               "heapsamp inspect core.4242.zst --binary-dir build\n"
               "heapsamp inspect 4242 -o later.pb.gz && heapsamp diff before.pb.gz later.pb.gz",
    .flags = {flags, children_flags},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
